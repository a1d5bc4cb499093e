// Functions of numbers.

real pi() { return 3.141592653589793; }
real e() { return 2.718281828459045; }
real sqrt2() { return sqrt(2); }
real log2() { return log(2); }
real log10() { return log(10); }
real not_a_number() { return 0.0 / 0.0; }
real positive_infinity() { return 1.0 / 0.0; }
real negative_infinity() { return -1.0 / 0.0; }
real machine_precision() { return 2.220446049250313e-16; }

int is_nan(real x) { return x != x; }
int is_inf(real x) { return abs(x) == positive_infinity(); }
int int_step(real x) { return x > 0; }
real step(real x) { return !(x < 0); }
real ceil(real x) { return -floor(-x); }
real trunc(real x) { return x < 0 ? ceil(x) : floor(x); }
real round(real x) { return abs(x - trunc(x)) < 0.5 ? trunc(x) : trunc(x) + (x < 0 ? -1 : 1); }
int to_int(real x) { return whole__(trunc(x)); }
real fmin(real x, real y) { return -fmax(-x, -y); }
real fdim(real x, real y) { return fmax(x - y, 0); }
real fmod(real x, real y) { return x - y * trunc(x / y); }
real fma(real x, real y, real z) { return x * y + z; }
real hypot(real x, real y) { return sqrt(square(x) + square(y)); }
real cbrt(real x) { return (x < 0 ? -1 : 1) * pow(abs(x), 1.0 / 3); }
real inv_sqrt(real x) { return inv(sqrt(x)); }
real inv_square(real x) { return square(inv(x)); }

real exp2(real x) { return exp(x * log(2)); }
real log2(real x) { return log(x) / log(2); }
real log10(real x) { return log(x) / log(10); }
real log1m(real x) { return log1p(-x); }
real log1p_exp(real x) { return fmax(x, 0) + log1p(exp(-abs(x))); }
real log1m_exp(real x) { return x > -0.7 ? log(-expm1(x)) : log1p(-exp(x)); }
real log_diff_exp(real x, real y) { return y == negative_infinity() ? x : x + log1m_exp(y - x); }
real log_sum_exp(real x, real y) { return fmax(x, y) + log1p(exp(-(x == y ? 0 : abs(x - y)))); }
real log_mix(real theta, real first, real second) {
  if (!(theta >= 0 && theta <= 1)) reject("the mixing proportion must be from 0 to 1");
  return log_sum_exp(log(theta) + first, log1m(theta) + second);
}
real lmultiply(real x, real y) { return y == 0 && x == 0 ? 0 : x * log(y); }
real multiply_log(real x, real y) { return lmultiply(x, y); }

real logit(real p) { return log(p) - log1m(p); }
real inv_logit(real x) { return inv(1 + exp(-x)); }
real log_inv_logit(real x) { return -log1p_exp(-x); }
real log1m_inv_logit(real x) { return -log1p_exp(x); }
real inv_cloglog(real x) { return -expm1(-exp(x)); }
real erfc(real x) { return exp(log_erfc__(x)); }
real erf(real x) { return (x < 0 ? 1 : -1) * expm1(log_erfc__(abs(x))); }
real Phi(real x) { return erfc(-x / sqrt(2)) / 2; }
real Phi_approx(real x) { return inv_logit(0.07056 * x ^ 3 + 1.5976 * x); }

real tan(real x) { return sin(x) / cos(x); }
real atan2(real y, real x) { return x == 0 && y == 0 ? 0 : atan(y / x) + (x < 0 ? (y < 0 ? -pi() : pi()) : 0); }
real asin(real x) { return 2 * atan(x / (1 + sqrt((1 - x) * (1 + x)))); }
real acos(real x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }
real sinh(real x) { return (expm1(x) - expm1(-x)) / 2; }
real cosh(real x) { return (exp(x) + exp(-x)) / 2; }
real tanh(real x) { return (x < 0 ? 1 : -1) * expm1(-2 * abs(x)) / (2 + expm1(-2 * abs(x))); }
real asinh(real x) { return (x < 0 ? -1 : 1) * log1p(abs(x) + square(x) / (1 + hypot(1, x))); }
real acosh(real x) { return log(x + sqrt(x - 1) * sqrt(x + 1)); }
real atanh(real x) { return (log1p(x) - log1m(x)) / 2; }

real tgamma(real x) { return x > 0 ? exp(lgamma(x)) : pi() / sin(pi() * x) * exp(-lgamma(1 - x)); }
real lbeta(real a, real b) { return lgamma(a) + lgamma(b) - lgamma(a + b); }
real lchoose(real n, real k) { return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1); }
int choose(int n, int k) { return k > n ? 0 : to_int(round(exp(lchoose(n, k)))); }
real gamma_p(real a, real x) { return exp(log_gamma_p__(a, x)); }
real gamma_q(real a, real x) { return exp(log_gamma_q__(a, x)); }
real inc_beta(real a, real b, real x) { return exp(log_inc_beta__(a, b, x)); }

// From the tail that keeps its digits.
real log_mass_between__(real below_lower, real below_upper, real above_lower, real above_upper) {
  return below_lower < above_upper ? log_diff_exp(below_upper, below_lower) : log_diff_exp(above_lower, above_upper);
}
