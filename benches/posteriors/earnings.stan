data { int N; vector[N] earn, height; }
parameters { vector[2] beta; real<lower=0> sigma; }
model { earn ~ normal(beta[1] + height * beta[2], sigma); }
