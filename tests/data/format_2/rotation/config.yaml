name: galaxy
model: rotation
parameters: {}
truth: {}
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
  table: /example/rotation/table.csv
  columns:
    x: null
    y: null
    v: null
    dv: null
    flux: null
  map: null
  error: null
  mask: null
  flux: null
  psf: 1.5
  psf_scale: null
  fibre: null
  blank: null
  unit: null
  convention: null
  pixel_scale: null
  tracer: null
target:
  pa: 0.0
  axis_ratio: 0.6
  r_eff: null
  scale_length: null
  v_sys: null
  distance: null
  redshift: null
  ra: null
  dec: null
  x: null
  y: null
rotation:
  curve: arctan
  order: null
  knots: null
  reach: null
  smoothing: turnover
  bar: false
  expansion: null
  residuals: independent
  outliers: null
  neighbours: 20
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
    data.table: 0b857cef6fc207ee58e1b1bb4acdde444a3e27c67e5ecca584e5d39ea9d16b9b
