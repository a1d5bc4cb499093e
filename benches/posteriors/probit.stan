data { int N, D; matrix[N, D] X; array[N] int y; }
parameters { vector[D] b; }
model {
  b ~ normal(0, 2);
  y ~ bernoulli(Phi(X * b));
}
