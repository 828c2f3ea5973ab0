# Shinn's Test eG: Test G (see test_g.yaml) plus a thick dust disc, fitted with one dust disc.
#
#   dustlane mock configs/test_eg.yaml --no-noise -o test_eg
#   dustlane fit test_eg/config.yaml -o runs/test_eg
#
# The second disc is taken to differ from the first in its scale height alone.
name: Test eG
model: dust_disc

data:
  shape: [48, 64]
  pixel_scale: 1.5 arcsec
  response: 530 s
  band: galex_fuv
  residuals: independent  # the paper's likelihood

target:
  distance: 160 Mpc
  d25: 60 arcsec

parameters:
  bg: 0
  bg_x: 0
  bg_y: 0

truth:
  log_L: 44.7
  tau: 2.1
  h_d: 13.2
  z_d: 0.5
  R_d: 26
  tau_2: 2.1
  h_d_2: 13.2
  z_d_2: 1.5
  R_d_2: 26
  h_s: 8.8
  z_s: 0.2
  R_s: 22
  incl: 89
  pa: 100

sampler:
  walkers: 90
