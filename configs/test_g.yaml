# Shinn's Test G: a known galaxy with no noise and no sky, fitted with 12 free parameters.
#
#   dustlane mock configs/test_g.yaml --no-noise -o test_g
#   dustlane fit test_g/config.yaml -o runs/test_g
#
# The paper's luminosity is in arbitrary units: its log_L is ours plus 4. The exposure gives about
# 1,700 counts, which reproduces its errors on `pa` and the centre. Parameters that are not named
# below take the default priors; docs/validation.md also fits with flat ones.
name: Test G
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
  h_s: 8.8
  z_s: 0.2
  R_s: 22
  incl: 89
  pa: 100

sampler:
  walkers: 90
