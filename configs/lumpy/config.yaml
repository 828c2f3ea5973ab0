# A galaxy with arms, clumps and a thick dust layer, rendered by SKIRT 9 and observed as by GALEX
# for 5,000 s and by SDSS. The truth is the smooth structure that was perturbed.
name: lumpy galaxy
data:
  - {image: galaxy-fd-cnt.fits, response: 5000 s, band: galex_fuv, size: whole}
  - {image: r.fits, sigma: 'r.fits[ERR]', psf: 'r.fits[PSF]', band: r, size: whole}
target: {ra: 35.0, dec: 11.0, distance: 70 Mpc}
stars: {bulge: true}
dust: {thick: true}

truth:
  log_L.galex_fuv: 43.6
  log_L.r: 43.9
  tau_V: 1.1817
  tau_V_2: 0.3419
  h_d: 5.5055
  z_d: 0.2886
  R_d: 15.4988
  R_s: 13.2467
  incl: 87.33
  pa: 31.0
  h_s: 4.7628
  z_s: 0.4406
  r_b: 1.4668
  n_b: 1.4218
  q_b: 0.6669
  z_d_2: 1.5577
  ratio_b.r: 0.185
  h_young: 4.9936
  z_young: 0.1717
  R_young: 13.2467
  bg.galex_fuv: 0.00035
  bg.r: 0
