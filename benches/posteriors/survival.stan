data { int N, D; matrix[N, D] X; vector[N] y; }
parameters { vector[D] b; real<lower=0> shape; }
model {
  b ~ normal(0, 2);
  shape ~ exponential(1);
  y ~ weibull(shape, exp(X * b));
}
