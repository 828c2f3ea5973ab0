name: small joint mock
model: dust_disc
parameters:
  h_d: 4.0
  R_d: 8.0
  h_s: 3.0
  R_s: 7.0
  h_young: 4.0
  z_young: 0.2
  R_young: 7.0
  z_d: 0.5 * z_s
  incl: 87.0
  pa: 88.0
  dx: 0.0
  dy: 0.0
  dx.galex_fuv: 0.0
  dy.galex_fuv: 0.0
  bg.r: 0.0
  bg_x.r: 0.0
  bg_y.r: 0.0
  bg.galex_fuv: 0.0003
  bg_x.galex_fuv: 0.0
  bg_y.galex_fuv: 0.0
truth:
  log_L.galex_fuv: 43.3
  log_L.r: 43.3
  tau_V: 1.0
  h_d: 4.0
  z_d: 0.25
  R_d: 8.0
  h_s: 3.0
  z_s: 0.5
  R_s: 7.0
  incl: 87.0
  pa: 88.0
  dx: 0.0
  dy: 0.0
  dx.galex_fuv: 0.0
  dy.galex_fuv: 0.0
  bg.galex_fuv: 0.0003
  bg_x.galex_fuv: 0.0
  bg_y.galex_fuv: 0.0
  bg.r: 0.0
  bg_x.r: 0.0
  bg_y.r: 0.0
  h_young: 4.0
  z_young: 0.2
  R_young: 7.0
sampler:
  walkers: 12
  ess: 400
  seed: 0
  moves: auto
  a: 2.0
  max_steps: 100000
  on_stall: null
  optimiser_repeats: 0
slurm:
  partition: null
  account: null
  qos: null
  time: null
  memory: null
  modules: []
  ranks: null
  cores: null
  mpi: null
  warning: 180
  requeues: 20
  options: []
data:
- image: /example/joint/image_galex_fuv.fits
  shape: null
  response: /example/joint/response_galex_fuv.fits
  sigma: null
  variance: null
  weight: null
  noise_free: false
  mask: []
  flags: null
  flag_bits: null
  blank: null
  neighbours: keep
  size: whole
  pixel_scale: 1.5
  psf: null
  psf_scale: null
  psf_sky: null
  wavelength: null
  band: galex_fuv
  zero_point: 18.82
  unit: null
  extinction: null
  name: null
  residuals: correlated
- image: /example/joint/image_r.fits
  shape: null
  response: null
  sigma: /example/joint/sigma_r.fits
  variance: null
  weight: null
  noise_free: false
  mask: []
  flags: null
  flag_bits: null
  blank: null
  neighbours: keep
  size: whole
  pixel_scale: 1.0
  psf: 2.5
  psf_scale: null
  psf_sky: null
  wavelength: null
  band: r
  zero_point: 22.5
  unit: null
  extinction: null
  name: null
  residuals: correlated
target:
  ra: 10.0
  dec: 10.0
  x: null
  y: null
  redshift: null
  distance: 100.0
  d25: null
  pa: null
  axis_ratio: null
  ebv: 0.0
dust:
  mix: MW
  thick: false
  hole: false
  albedo: null
  g: null
  profile: exponential
stars:
  profile: exponential
  bulge: false
  broken: false
  thick: false
  young: true
engine:
  name: ordinates
  photons: 5000000
provenance:
  versions:
    dustlane: 0.2.0
    numpy: 2.4.6
    scipy: 1.17.1
    astropy: 8.0.3
    emcee: 3.1.6
    h5py: 3.16.0
    python: 3.11.7
    instruction_set: avx512
  sha256:
    data.0.image: 0dea8922f6db814a0b8efadbfa493eb4f4018f3ff20b8765e8a183d961910c8c
    data.0.response: b0c1c43d42a56fbd97dcba3673bc669af2d68c1206b2de2ac41e14cdfe604361
    data.1.image: 0ca95e82754031b5beb35c2b416f3018cf76e2fc02e505ff02f56c83aa078a35
    data.1.sigma: af3bef5157693a9acf1bf8ef5b071a20993caf28fe507fd52abdcc81552e9f97
