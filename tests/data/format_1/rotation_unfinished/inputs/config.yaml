model: rotation
data: {table: table.csv}
target: {pa: 0, axis_ratio: 0.6}
sampler: {walkers: 24, ess: 500}
