// Continuous distributions. `~` leaves out those terms of a returned sum that are constant.

void positive__(real scale) {
  if (!(scale > 0)) reject("a scale, shape, rate or number of degrees of freedom must be positive");
}
void not_negative__(real y) {
  if (!(y >= 0)) reject("the outcome must not be negative");
}
void proportion__(real p) {
  if (!(p >= 0 && p <= 1)) reject("a probability or proportion must be from 0 to 1");
}
real standard__(real y, real mu, real sigma) {
  positive__(sigma);
  return (y - mu) / sigma;
}
real only_if__(int is_possible) { return is_possible ? 0 : negative_infinity(); }

real std_normal_lpdf(real y) { return -0.5 * square(y) - 0.5 * log(2 * pi()); }
real std_normal_lcdf(real y) { return y > 0 ? log1m(erfc(y / sqrt(2)) / 2) : log_erfc__(-y / sqrt(2)) - log(2); }
real std_normal_lccdf(real y) { return std_normal_lcdf(-y); }
real std_normal_rng() { return normal__(0, 1); }

real normal_lpdf(real y, real mu, real sigma) {
  positive__(sigma);
  return -0.5 * square(y - mu) * inv_square(sigma) - log(sigma) - 0.5 * log(2 * pi());
}
real normal_lcdf(real y, real mu, real sigma) { return std_normal_lcdf(standard__(y, mu, sigma)); }
real normal_lccdf(real y, real mu, real sigma) { return std_normal_lccdf(standard__(y, mu, sigma)); }
real normal_rng(real mu, real sigma) { return scaled__(std_normal_rng(), mu, sigma); }
real scaled__(real z, real mu, real sigma) {
  positive__(sigma);
  return mu + sigma * z;
}
real normal_id_glm_lpdf(any y, any x, any alpha, vector beta, any sigma) { return normal_lpdf(y | alpha + x * beta, sigma); }

real student_t_lpdf(real y, real nu, real mu, real sigma) {
  positive__(nu);
  return lgamma((nu + 1) / 2) - lgamma(nu / 2) - 0.5 * log(nu) - 0.5 * log(pi()) - log(sigma)
         - (nu + 1) / 2 * log1p(square(standard__(y, mu, sigma)) / nu);
}
real student_t_lcdf(real y, real nu, real mu, real sigma) {
  positive__(nu);
  real z = standard__(y, mu, sigma);
  real log_tail = log_inc_beta__(nu / 2, 0.5, nu / (nu + square(z))) - log(2);
  return z < 0 ? log_tail : log1m_exp(log_tail);
}
real student_t_lccdf(real y, real nu, real mu, real sigma) { return student_t_lcdf(-y | nu, -mu, sigma); }
real student_t_rng(real nu, real mu, real sigma) { return scaled__(std_normal_rng() / sqrt(gamma_rng(nu / 2, nu / 2)), mu, sigma); }

real cauchy_lpdf(real y, real mu, real sigma) { return -log1p(square(standard__(y, mu, sigma))) - log(sigma) - log(pi()); }
real cauchy_lcdf(real y, real mu, real sigma) {
  real z = standard__(y, mu, sigma);
  real mass = atan(inv(abs(z))) / pi();
  return z < 0 ? log(mass) : log1m(mass);
}
real cauchy_lccdf(real y, real mu, real sigma) { return cauchy_lcdf(-y | -mu, sigma); }
real cauchy_rng(real mu, real sigma) { return scaled__(tan(pi() * uniform__(-0.5, 0.5)), mu, sigma); }

real double_exponential_lpdf(real y, real mu, real sigma) {
  positive__(sigma);
  return -abs(y - mu) / sigma - log(sigma) - log(2);
}
real double_exponential_lcdf(real y, real mu, real sigma) {
  real z = standard__(y, mu, sigma);
  return z < 0 ? z - log(2) : log1m(exp(-z) / 2);
}
real double_exponential_lccdf(real y, real mu, real sigma) { return double_exponential_lcdf(-y | -mu, sigma); }
real double_exponential_rng(real mu, real sigma) { return scaled__(exponential_rng(1) - exponential_rng(1), mu, sigma); }

real logistic_lpdf(real y, real mu, real sigma) {
  real z = standard__(y, mu, sigma);
  return z - 2 * log1p_exp(z) - log(sigma);
}
real logistic_lcdf(real y, real mu, real sigma) { return -log1p_exp(-standard__(y, mu, sigma)); }
real logistic_lccdf(real y, real mu, real sigma) { return -log1p_exp(standard__(y, mu, sigma)); }
real logistic_rng(real mu, real sigma) { return scaled__(logit(uniform__(0, 1)), mu, sigma); }

real lognormal_lpdf(real y, real mu, real sigma) {
  not_negative__(y);
  if (y == 0) return negative_infinity();
  return normal_lpdf(log(y) | mu, sigma) - log(y);
}
real lognormal_lcdf(real y, real mu, real sigma) { return y == 0 ? negative_infinity() : normal_lcdf(log(y) | mu, sigma); }
real lognormal_lccdf(real y, real mu, real sigma) { return y == 0 ? 0 : normal_lccdf(log(y) | mu, sigma); }
real lognormal_rng(real mu, real sigma) { return exp(normal_rng(mu, sigma)); }

real exponential_lpdf(real y, real beta) { return exponential_lccdf(y | beta) + log(beta); }
real exponential_lcdf(real y, real beta) { return log1m_exp(exponential_lccdf(y | beta)); }
real exponential_lccdf(real y, real beta) {
  not_negative__(y);
  positive__(beta);
  return -beta * y;
}
real exponential_rng(real beta) { return gamma_rng(1, beta); }

real gamma_lpdf(real y, real alpha, real beta) {
  positive__(alpha);
  return exponential_lccdf(y | beta) + lmultiply(alpha - 1, y) + alpha * log(beta) - lgamma(alpha);
}
real gamma_lcdf(real y, real alpha, real beta) {
  positive__(alpha);
  return log_gamma_p__(alpha, -exponential_lccdf(y | beta));
}
real gamma_lccdf(real y, real alpha, real beta) {
  positive__(alpha);
  return log_gamma_q__(alpha, -exponential_lccdf(y | beta));
}
real gamma_rng(real alpha, real beta) {
  positive__(alpha);
  positive__(beta);
  return gamma__(alpha, 1) / beta;
}

real chi_square_lpdf(real y, real nu) { return gamma_lpdf(y | nu / 2, 0.5); }
real chi_square_lcdf(real y, real nu) { return gamma_lcdf(y | nu / 2, 0.5); }
real chi_square_lccdf(real y, real nu) { return gamma_lccdf(y | nu / 2, 0.5); }
real chi_square_rng(real nu) { return gamma_rng(nu / 2, 0.5); }

real inv_gamma_lpdf(real y, real alpha, real beta) {
  positive__(alpha);
  positive__(beta);
  if (!(y > 0)) return negative_infinity();
  return -beta / y - (alpha + 1) * log(y) + alpha * log(beta) - lgamma(alpha);
}
real inv_gamma_lcdf(real y, real alpha, real beta) { return y == 0 ? negative_infinity() : gamma_lccdf(inv(y) | alpha, beta); }
real inv_gamma_lccdf(real y, real alpha, real beta) { return y == 0 ? 0 : gamma_lcdf(inv(y) | alpha, beta); }
real inv_gamma_rng(real alpha, real beta) { return inv(gamma_rng(alpha, beta)); }

real weibull_lpdf(real y, real alpha, real sigma) {
  if (y < 0) return negative_infinity();
  return weibull_lccdf(y | alpha, sigma) + lmultiply(alpha - 1, y) + log(alpha) - alpha * log(sigma);
}
real weibull_lcdf(real y, real alpha, real sigma) { return log1m_exp(weibull_lccdf(y | alpha, sigma)); }
real weibull_lccdf(real y, real alpha, real sigma) {
  not_negative__(y);
  positive__(alpha);
  positive__(sigma);
  return y == 0 ? 0 : -exp(alpha * (log(y) - log(sigma)));
}
real weibull_rng(real alpha, real sigma) {
  positive__(alpha);
  return scaled__(pow(exponential_rng(1), inv(alpha)), 0, sigma);
}

real beta_lpdf(real y, real alpha, real beta) {
  proportion__(y);
  positive__(alpha);
  positive__(beta);
  return lmultiply(alpha - 1, y) + lmultiply(beta - 1, 1 - y) + lgamma(alpha + beta) - lgamma(alpha) - lgamma(beta);
}
real beta_lcdf(real y, real alpha, real beta) {
  proportion__(y);
  positive__(alpha);
  positive__(beta);
  return log_inc_beta__(alpha, beta, y);
}
real beta_lccdf(real y, real alpha, real beta) {
  return y < alpha / (alpha + beta) ? log1m_exp(beta_lcdf(y | alpha, beta)) : beta_lcdf(1 - y | beta, alpha);
}
real beta_rng(real alpha, real beta) { return dirichlet_rng([alpha, beta]')[1]; }
real beta_proportion_lpdf(real y, real mu, real kappa) { return beta_lpdf(y | mu * kappa, (1 - mu) * kappa); }

real uniform_lpdf(real y, real alpha, real beta) {
  if (!(alpha < beta)) reject("the lower end must be below the upper one");
  return only_if__(y >= alpha && y <= beta) - log(beta - alpha);
}
real uniform_lcdf(real y, real alpha, real beta) {
  if (!(alpha < beta)) reject("the lower end must be below the upper one");
  return log(fmin(fmax((y - alpha) / (beta - alpha), 0), 1));
}
real uniform_lccdf(real y, real alpha, real beta) { return uniform_lcdf(-y | -beta, -alpha); }
real uniform_rng(real alpha, real beta) { return scaled__(uniform__(0, 1), alpha, beta - alpha); }

real dirichlet_lpdf(vector theta, vector alpha) {
  simplex_check__(theta);
  positive__(alpha);
  return sum(lmultiply(alpha - 1, theta)) + lgamma(sum(alpha)) - sum(lgamma(alpha));
}
// By logarithms, since a gamma of a small shape underflows.
vector dirichlet_rng(vector alpha) {
  positive__(alpha);
  return softmax(log(to_vector(gamma_rng(alpha + 1, 1))) - to_vector(exponential_rng(alpha)));
}

real multi_normal_cholesky_lpdf(vector y, vector mu, matrix factor) {
  return -0.5 * dot_self(mdivide_left_tri_low(factor, y - mu)) - sum(log(diagonal(factor))) - 0.5 * size(y) * log(2 * pi());
}
real multi_normal_lpdf(any y, any mu, matrix covariance) { return multi_normal_cholesky_lpdf(y | mu, cholesky_decompose(covariance)); }
vector multi_normal_cholesky_rng(vector mu, matrix factor) { return mu + factor * to_vector(normal_rng(0 * mu, 1)); }
any multi_normal_rng(any mu, matrix covariance) { return multi_normal_cholesky_rng(mu, cholesky_decompose(covariance)); }

// Lewandowski, Kurowicka and Joe 2009.
real lkj_corr_cholesky_lpdf(matrix factor, real eta) {
  positive__(eta);
  int n = rows(factor);
  real log_constant = 0;
  real log_jacobian = 0;
  for (k in 1 : n - 1) {
    log_constant += lgamma(eta + (n - 1) / 2.0) - lgamma(eta + (n - 1 - k) / 2.0) - k / 2.0 * log(pi());
    log_jacobian += (n - k - 1 + 2 * eta - 2) * log(factor[k + 1, k + 1]);
  }
  return log_jacobian + log_constant;
}
matrix lkj_corr_cholesky_rng(int n, real eta) {
  vector[n * (n - 1) / 2] partial;
  for (i in 2 : n)
    for (j in 1 : i - 1) partial[(i - 1) * (i - 2) / 2 + j] = 2 * beta_rng(eta + (n - 1 - j) / 2.0, eta + (n - 1 - j) / 2.0) - 1;
  return from_partial_correlations__(partial, n);
}
