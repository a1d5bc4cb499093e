data { int T; vector[T] y; }
parameters { real mu, phi, theta; real<lower=0> sigma; }
model {
  real previous = mu, error = 0;
  mu ~ normal(0, 10);
  {phi, theta} ~ normal(0, 2);
  sigma ~ cauchy(0, 2.5);
  for (value in y) {
    error = value - mu - phi * previous - theta * error;
    error ~ normal(0, sigma);
    previous = value;
  }
}
