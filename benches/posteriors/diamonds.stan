data { int N, K; matrix[N, K] X; vector[N] Y; }
transformed data {
  matrix[N, K - 1] centred = X[:, 2:];
  for (k in 1:K - 1) centred[:, k] -= mean(centred[:, k]);
}
parameters { vector[K - 1] b; real Intercept; real<lower=0> sigma; }
model {
  b ~ std_normal();
  Intercept ~ student_t(3, 8, 10);
  sigma ~ student_t(3, 0, 10);
  Y ~ normal(Intercept + centred * b, sigma);
}
