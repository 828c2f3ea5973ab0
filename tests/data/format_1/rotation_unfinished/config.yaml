name: galaxy
model: rotation
parameters: {}
truth: {}
sampler:
  walkers: 24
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
  table: /tmp/fixture/rotation_unfinished/table.csv
  map: null
  error: null
  mask: null
  unit: null
  convention: null
  pixel_scale: null
  tracer: null
target:
  pa: 0.0
  axis_ratio: 0.6
  r_eff: null
  v_sys: null
  ra: null
  dec: null
  x: null
  y: null
rotation:
  curve: spline
  order: null
  knots: null
  reach: null
  bar: false
  expansion: null
  residuals: correlated
  outliers: null
  neighbours: 20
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
    data.table: 0b857cef6fc207ee58e1b1bb4acdde444a3e27c67e5ecca584e5d39ea9d16b9b
