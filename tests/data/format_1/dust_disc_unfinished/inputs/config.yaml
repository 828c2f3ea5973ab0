name: small optical mock
model: dust_disc

data:
  image: image.fits
  sigma: sigma.fits
  pixel_scale: 1.0
  psf: 2.5
  zero_point: 22.5
  band: r
  size: whole
  neighbours: keep

target:
  distance: 100.0
  x: 24.5
  y: 12.5

parameters:
  h_d: h_s
  R_d: R_s
  R_s: 9.0
  z_d: 0.2
  incl: 87.0
  dx: 0.0
  dy: 0.0
  bg_x: 0.0
  bg_y: 0.0

truth:
  log_L: 43.0
  tau: 1.0
  h_d: 3.0
  z_d: 0.2
  R_d: 9.0
  h_s: 3.0
  z_s: 0.5
  R_s: 9.0
  incl: 87.0
  pa: 85.0
  dx: 0.0
  dy: 0.0
  bg: 0.0
  bg_x: 0.0
  bg_y: 0.0

sampler:
  walkers: 16
  ess: 500
