// Constraints. `constrain` adds its Jacobian to the log density, `free` is its inverse, and `check` tests a given value.

real affine_constrain__(real u, real centre, real scale) {
  if (!(scale > 0)) reject("the multiplier must be positive");
  target += log(scale);
  return centre + scale * u;
}
real affine_free__(real x, real centre, real scale) { return (x - centre) / scale; }

real lower_constrain__(real u, real low) {
  target += u;
  return low + exp(u);
}
real lower_free__(real x, real low) { return log(x - low); }

real upper_constrain__(real u, real high) { return -lower_constrain__(u, -high); }
real upper_free__(real x, real high) { return log(high - x); }

real interval_constrain__(real u, real low, real high) {
  if (!(low < high)) reject("the lower bound must be below the upper one");
  target += log(high - low) + u - 2 * log1p_exp(u);
  return low + (high - low) * inv_logit(u);
}
real interval_free__(real x, real low, real high) { return log(x - low) - log(high - x); }

vector ordered_constrain__(vector u, int n) {
  target += u[2 : ];
  return n == 0 ? u : cumulative_sum(append_row(u[1], exp(u[2 : ])));
}
vector ordered_free__(vector x, int n) { return n == 0 ? x : append_row(x[1], log(x[2 : ] - x[ : n - 1])); }
void ordered_check__(vector x) {
  for (i in 2 : size(x)) if (!(x[i] > x[i - 1])) reject("its elements must rise");
}

vector positive_ordered_constrain__(vector u, int n) {
  target += u;
  return cumulative_sum(exp(u));
}
vector positive_ordered_free__(vector x, int n) { return log(x - append_row(0, x)[ : n]); }
void positive_ordered_check__(vector x) {
  ordered_check__(x);
  if (size(x) > 0 && !(x[1] >= 0)) reject("its elements must be positive");
}

// Breaks a stick, so that u = 0 gives equal parts.
vector simplex_constrain__(vector u, int n) {
  vector[n] log_x;
  real log_rest = 0;
  for (k in 1 : n - 1) {
    real z = u[k] - log(n - k);
    log_x[k] = log_rest + log_inv_logit(z);
    log_rest += log1m_inv_logit(z);
  }
  log_x[n] = log_rest;
  target += log_x;
  return exp(log_x);
}
vector simplex_free__(vector x, int n) {
  vector[n - 1] u;
  for (k in 1 : n - 1) u[k] = log(x[k] / sum(x[k + 1 : ])) + log(n - k);
  return u;
}
// The sum's tolerance allows for f32 where it depends on parameters.
void simplex_check__(vector x) {
  if (!(abs(sum(x) - 1) <= 1e-5)) reject("a simplex must sum to 1");
  for (element in x) if (!(element >= 0)) reject("a simplex has no negative element");
}

// The partial correlations come row by row.
matrix from_partial_correlations__(vector partial, int n) {
  matrix[n, n] factor = identity_matrix(n);
  for (i in 2 : n) {
    for (j in 1 : i - 1) {
      real z = partial[(i - 1) * (i - 2) / 2 + j];
      factor[i, j] = z * factor[i, i];
      factor[i, i] *= sqrt((1 - z) * (1 + z));
    }
  }
  return factor;
}
matrix cholesky_factor_corr_constrain__(vector u, int n) {
  for (i in 2 : n) {
    for (j in 1 : i - 1) {
      real x = u[(i - 1) * (i - 2) / 2 + j];
      // log(1 − tanh²x) once, and half of it for each later entry of the row.
      target += (i - j + 1) * (log(2) + x - log1p_exp(2 * x));
    }
  }
  return from_partial_correlations__(2 * inv_logit(2 * u) - 1, n);
}
vector cholesky_factor_corr_free__(matrix factor, int n) {
  vector[n * (n - 1) / 2] u;
  for (i in 2 : n)
    for (j in 1 : i - 1) u[(i - 1) * (i - 2) / 2 + j] = atanh(factor[i, j] / norm2(factor[i, j : i]));
  return u;
}
void cholesky_factor_corr_check__(matrix factor) {
  for (i in 1 : rows(factor))
    if (!(factor[i, i] > 0 && abs(dot_self(factor[i]) - 1) <= 1e-5 && dot_self(factor[i, i + 1 : ]) == 0))
      reject("it must be lower triangular, with rows of length 1 and a positive diagonal");
}

void cov_matrix_check__(matrix x) {
  matrix[rows(x), rows(x)] factor = cholesky_decompose(x);
}
void corr_matrix_check__(matrix x) {
  cov_matrix_check__(x);
  for (i in 1 : rows(x)) if (!(abs(x[i, i] - 1) <= 1e-5)) reject("its diagonal must be 1");
}
