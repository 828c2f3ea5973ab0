# A mock disc with correlated residuals. `dustlane mock` drew the velocities from `truth`.
name: rotation_mock
model: rotation

data:
  table: velocities.csv  # x (east) and y (north) in arcsec; v and dv in km/s

target:  # catalogue values, a little off as real ones are
  pa: 66 deg
  axis_ratio: 0.6

rotation:  # by default both follow from the data; `truth` needs them fixed
  knots: 6
  reach: 18 arcsec

truth:
  pa: 60
  incl: 55
  x_c: 0.2
  y_c: -0.3
  v_sys: 20
  s_rot_1: 70
  s_rot_2: 130
  s_rot_3: 165
  s_rot_4: 178
  s_rot_5: 180
  s_rot_6: 178
  sigma_los: 4
  l_los: 3
  fine_share: 0.2
  white_scale: 0.6
  blur_scale: 0.8
  l_noise: 1.2
