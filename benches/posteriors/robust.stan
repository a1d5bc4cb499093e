data { int N, D; matrix[N, D] X; vector[N] y; }
parameters { vector[D] b; real<lower=0> sigma, nu; }
model {
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  nu ~ gamma(2, 0.1);
  y ~ student_t(nu, X * b, sigma);
}
