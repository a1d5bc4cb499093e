// Discrete distributions.

void among__(int n, int first, int last) {
  if (!(n >= first && n <= last)) reject("the outcome is out of range");
}

real bernoulli_lpmf(int n, real theta) {
  among__(n, 0, 1);
  proportion__(theta);
  return n ? log(theta) : log1m(theta);
}
int bernoulli_rng(real theta) {
  proportion__(theta);
  return uniform__(0, 1) < theta;
}
real bernoulli_logit_lpmf(int n, real alpha) {
  among__(n, 0, 1);
  return -log1p_exp((1 - 2 * n) * alpha);
}
int bernoulli_logit_rng(real alpha) { return bernoulli_rng(inv_logit(alpha)); }
real bernoulli_logit_glm_lpmf(any n, any x, any alpha, vector beta) { return bernoulli_logit_lpmf(n | alpha + x * beta); }
any bernoulli_logit_glm_rng(any x, any alpha, vector beta) { return bernoulli_logit_rng(alpha + x * beta); }

real binomial_lpmf(int n, int trials, real theta) {
  among__(n, 0, trials);
  proportion__(theta);
  return lmultiply(n, theta) + (trials - n) * (n == trials ? 0 : log1m(theta)) + lchoose(trials, n);
}
int binomial_rng(int trials, real theta) {
  not_negative__(trials);
  proportion__(theta);
  return binomial__(trials, theta);
}
real binomial_logit_lpmf(int n, int trials, real alpha) {
  among__(n, 0, trials);
  return n * alpha - trials * log1p_exp(alpha) + lchoose(trials, n);
}
real binomial_logit_glm_lpmf(any n, any trials, any x, any alpha, vector beta) {
  return binomial_logit_lpmf(n | trials, alpha + x * beta);
}

real poisson_lpmf(int n, real lambda) {
  not_negative__(n);
  if (!(lambda >= 0)) reject("the rate must not be negative");
  return lmultiply(n, lambda) - lambda - lgamma(n + 1.0);
}
int poisson_rng(real lambda) {
  if (!(lambda >= 0 && lambda < 2 ^ 30)) reject("the rate must be from 0 to 2^30");
  return poisson__(lambda, 0);
}
real poisson_log_lpmf(int n, real alpha) {
  not_negative__(n);
  return n * alpha - exp(alpha) - lgamma(n + 1.0);
}
int poisson_log_rng(real alpha) { return poisson_rng(exp(alpha)); }
real poisson_log_glm_lpmf(any n, any x, any alpha, vector beta) { return poisson_log_lpmf(n | alpha + x * beta); }

real neg_binomial_2_lpmf(int n, real mu, real phi) {
  positive__(mu);
  return neg_binomial_2_log_lpmf(n | log(mu), phi);
}
int neg_binomial_2_rng(real mu, real phi) { return poisson_rng(gamma_rng(phi, phi / mu)); }
real neg_binomial_2_log_lpmf(int n, real eta, real phi) {
  not_negative__(n);
  positive__(phi);
  return log_rising_ratio__(phi, n) + n * eta - (n + phi) * log1p_exp(eta - log(phi)) - lgamma(n + 1.0);
}
// log(Γ(x + n) / (Γ(x) xⁿ)). The difference of two lgammas would be noise for a large x, where Stirling's series is exact.
real log_rising_ratio__(real x, int n) {
  if (n == 0) return 0;
  return x < 1e4 ? lgamma(x + n) - lgamma(x) - n * log(x) : (x + n - 0.5) * log1p(n / x) - n - n / (12 * x * (x + n));
}
int neg_binomial_2_log_rng(real eta, real phi) { return neg_binomial_2_rng(exp(eta), phi); }
real neg_binomial_2_log_glm_lpmf(any n, any x, any alpha, vector beta, any phi) {
  return neg_binomial_2_log_lpmf(n | alpha + x * beta, phi);
}

real categorical_lpmf(int n, vector theta) {
  among__(n, 1, size(theta));
  simplex_check__(theta);
  return log(theta[n]);
}
int categorical_rng(vector theta) {
  simplex_check__(theta);
  real u = uniform__(0, 1);
  int n = 1;
  for (below in head(cumulative_sum(theta), size(theta) - 1)) n += u > below;
  return n;
}
real categorical_logit_lpmf(int n, vector beta) {
  among__(n, 1, size(beta));
  return beta[n] - log_sum_exp(beta);
}
int categorical_logit_rng(vector beta) { return categorical_rng(softmax(beta)); }
real categorical_logit_glm_lpmf(any n, any x, vector alpha, matrix beta) {
  array[rows(x)] vector[size(alpha)] logits;
  matrix[rows(x), size(alpha)] product = to_matrix(x * beta);
  for (i in 1 : rows(x)) logits[i] = alpha + product[i]';
  return rows(x) == 1 ? categorical_logit_lpmf(n | logits[1]) : categorical_logit_lpmf(n | logits);
}
