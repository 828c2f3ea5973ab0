# FGC 79 (EON_10.477_41.954) in the GALEX far ultraviolet, with the fast engine.
#
# The images are not bundled. Search the GALEX archive at MAST (https://galex.stsci.edu) for
# RA 10.477, Dec 41.954, and download the deepest tile's `-fd-cnt.fits.gz` and `-fd-rrhr.fits.gz`.
# Put them beside this file under the names below, and look at the automatic mask before you fit:
#
#   dustlane check fgc79.yaml
#   dustlane fit fgc79.yaml -o runs/fgc79
#
# The angle, the centre and the sky take the default priors, which are set from the image.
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

parameters:
  log_L: {prior: uniform, min: 42, max: 47}
  tau: {prior: log, min: 0.05, max: 10}
  h_d: {prior: log, min: 1, max: 150}
  z_d: {prior: log, min: 0.05, max: 5}
  R_d: {prior: uniform, min: 15, max: 35}
  h_s: {prior: log, min: 1, max: 150}
  z_s: {prior: log, min: 0.01, max: 3}
  R_s: {prior: uniform, min: 15, max: 35}
  incl: {prior: uniform, min: 75, max: 105}

sampler:
  walkers: 113
  ess: 5650
