data { int N, D; matrix[N, D] X; vector[N] y; }
parameters { vector[D] beta; real<lower=0> sigma; }
model {
  append_row(beta, sigma) ~ normal(0, 10);
  y ~ normal_id_glm(X, 0, beta, sigma);
}
