name: small mock
model: dust_disc
parameters:
  tau: 2.1
  h_d: 13.2
  z_d: 0.5
  R_d: 26.0
  h_s: 8.8
  R_s: 22.0
  incl: 85.0
  dx: 0.0
  dy: 0.0
  bg: 0.0003
  bg_x: 0.0
  bg_y: 0.0
truth:
  log_L: 44.5
  tau: 2.1
  h_d: 13.2
  z_d: 0.5
  R_d: 26.0
  h_s: 8.8
  z_s: 0.4
  R_s: 22.0
  incl: 85.0
  pa: 100.0
  dx: 0.0
  dy: 0.0
  bg: 0.0003
  bg_x: 0.0
  bg_y: 0.0
sampler:
  walkers: 12
  ess: 300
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
  image: /tmp/fixture/dust_disc/image.fits
  shape: null
  response: /tmp/fixture/dust_disc/response.fits
  sigma: null
  variance: null
  weight: null
  noise_free: false
  mask: []
  neighbours: keep
  size: whole
  pixel_scale: 1.5
  psf: null
  psf_scale: null
  band: galex_fuv
  wavelength: null
  zero_point: null
  unit: null
  extinction: null
target:
  ra: null
  dec: null
  x: 25.0
  y: 13.0
  distance: 160.0
  d25: 60.0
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
    data.image: f07214890b4f0781694544aa757ab5b6e5bda015a743a660f63cb0e1e79c8e84
    data.response: 7cfe42aadf1ebd57ff63fff92577de3d1d87e884c076b69525386fd5f3567797
