data { int T; vector[T] y; real<lower=0> sigma1; }
parameters {
  real mu;
  real<lower=0> alpha0;
  real<lower=0, upper=1> alpha1;
  real<lower=0, upper=1 - alpha1> beta1;
}
model {
  vector[T] variance = rep_vector(sigma1 ^ 2, T);
  for (t in 2:T) variance[t] = alpha0 + alpha1 * (y[t - 1] - mu) ^ 2 + beta1 * variance[t - 1];
  y ~ normal(mu, sqrt(variance));
}
