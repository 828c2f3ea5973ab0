# FGC 79 by Shinn's own procedure: photon packets, differential evolution, and the stretch move
# with 113 walkers until the chain is 50 tau long. It takes millions of images, and so a cluster:
#
#   dustlane submit fgc79_paper.yaml
#
# fgc79.yaml says where to get the images, and fits them in minutes. The paper does not state its
# priors; these are flat, on ranges that hold its results.
name: FGC 79
model: dust_disc

data:
  image: fgc79-fd-cnt.fits.gz
  response: fgc79-fd-rrhr.fits.gz
  band: galex_fuv
  residuals: independent  # the paper's likelihood

target:
  ra: 10.477 deg
  dec: 41.954 deg
  distance: 160 Mpc
  d25: 60 arcsec

engine:
  name: montecarlo
  photons: 5000000

parameters:
  log_L: {prior: linear, min: 42, max: 47}  # flat in L
  tau: {prior: uniform, min: 0.05, max: 10}
  h_d: {prior: uniform, min: 1, max: 150}
  z_d: {prior: uniform, min: 0.05, max: 5}
  R_d: {prior: uniform, min: 15, max: 35}
  h_s: {prior: uniform, min: 1, max: 150}
  z_s: {prior: uniform, min: 0.01, max: 3}
  R_s: {prior: uniform, min: 15, max: 35}
  incl: {prior: uniform, min: 75, max: 105}

sampler:
  moves: stretch
  a: 2
  walkers: 113
  ess: 5650
  optimiser_repeats: 3
  on_stall: truncate
