data { int N, J; array[N] int group, y; vector[N] x; }
parameters { real mu, b; real<lower=0> tau; vector[J] z; }
model {
  {mu, b} ~ normal(0, 2);
  tau ~ exponential(1);
  z ~ std_normal();
  y ~ poisson_log(mu + tau * z[group] + b * x);
}
