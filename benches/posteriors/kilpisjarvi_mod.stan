data { int N; vector[N] x, y; real pmualpha, psalpha, pmubeta, psbeta; }
parameters { real alpha, beta; real<lower=0> sigma; }
model {
  [alpha, beta] ~ normal([pmualpha, pmubeta], [psalpha, psbeta]);
  for (n in 1:N) y[n] ~ normal(alpha + x[n] * beta, sigma);
}
