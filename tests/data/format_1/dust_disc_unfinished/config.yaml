name: small optical mock
model: dust_disc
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
  seed: 0
  moves: auto
  a: 2.0
  max_steps: 30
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
  image: /tmp/fixture/dust_disc_unfinished/image.fits
  shape: null
  response: null
  sigma: /tmp/fixture/dust_disc_unfinished/sigma.fits
  variance: null
  weight: null
  noise_free: false
  mask: []
  neighbours: keep
  size: whole
  pixel_scale: 1.0
  psf: 2.5
  psf_scale: null
  band: r
  wavelength: null
  zero_point: 22.5
  unit: null
  extinction: null
target:
  ra: null
  dec: null
  x: 24.5
  y: 12.5
  distance: 100.0
  d25: null
  ebv: 0.0
dust:
  albedo: null
  g: null
  profile: exponential
stars:
  profile: exponential
  bulge: false
engine:
  name: ordinates
  photons: 5000000
provenance:
  versions:
    dustlane: 0.1.0
    numpy: 2.4.6
    scipy: 1.17.1
    astropy: 8.0.3
    emcee: 3.1.6
    h5py: 3.16.0
    python: 3.11.7
    instruction_set: avx512
  sha256:
    data.image: dae996268c0c42eba748922a3bbe908ec67a6f10781d4b912cdcf8fbb129ab52
    data.sigma: 8aaeff9c346a326c38f7d29998e3ad8a35a3b729a4e58f075975732fa76d9da8
