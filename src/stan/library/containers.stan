// Functions of vectors, matrices and arrays.

real prod(any x) {
  real result = 1;
  for (element in to_vector(x)) result *= element;
  return result;
}
real max(any x) {
  real result = negative_infinity();
  for (element in to_vector(x)) result = fmax(result, element);
  return result;
}
real min(any x) { return -max(-x); }
real max(real x, real y) { return fmax(x, y); }
real min(real x, real y) { return fmin(x, y); }
real mean(any x) {
  if (num_elements(x) == 0) reject("there are no elements");
  return sum(x) / (1.0 * num_elements(x));
}
real variance(any x) { return num_elements(x) == 1 ? 0 : dot_self(to_vector(x) - mean(x)) / (num_elements(x) - 1); }
real sd(any x) { return sqrt(variance(x)); }
real log_sum_exp(any x) {
  if (num_elements(x) == 2) return log_sum_exp(to_vector(x)[1], to_vector(x)[2]);
  real peak = fmax(max(x), -1e300);
  return peak + log(sum(exp(to_vector(x) - peak)));
}
real log_mix(any theta, any log_densities) { return log_sum_exp(log(to_vector(theta)) + to_vector(log_densities)); }
vector softmax(vector x) { return exp(x - max(x)) / sum(exp(x - max(x))); }
vector log_softmax(vector x) { return x - log_sum_exp(x); }
real dot_product(any x, any y) { return to_row_vector(x) * to_vector(y); }
real dot_self(any x) { return sum(square(x)); }
real norm1(any x) { return sum(abs(x)); }
real norm2(any x) { return sqrt(dot_self(x)); }
real squared_distance(any x, any y) { return dot_self(x - y); }
real distance(any x, any y) { return sqrt(squared_distance(x, y)); }
any cumulative_sum(any x) {
  vector[size(x)] sums = to_vector(x);
  for (i in 2 : size(x)) sums[i] += sums[i - 1];
  return like__(sums, x);
}

any head(any x, int n) { return x[1 : n]; }
any tail(any x, int n) { return x[size(x) - n + 1 : size(x)]; }
any segment(any x, int first, int n) { return x[first : first + n - 1]; }
any reverse(any x) {
  array[size(x)] int order;
  for (i in 1 : size(x)) order[i] = size(x) + 1 - i;
  return x[order];
}
vector col(matrix x, int j) { return x[ : , j]; }
row_vector row(matrix x, int i) { return x[i]; }
matrix block(matrix x, int i, int j, int m, int n) { return x[i : i + m - 1, j : j + n - 1]; }
vector sub_col(matrix x, int i, int j, int n) { return x[i : i + n - 1, j]; }
row_vector sub_row(matrix x, int i, int j, int n) { return x[i, j : j + n - 1]; }
vector diagonal(matrix x) {
  vector[min(rows(x), cols(x))] result;
  for (i in 1 : size(result)) result[i] = x[i, i];
  return result;
}
real trace(matrix x) { return sum(diagonal(x)); }

vector rep_vector(real x, int n) { return to_vector(rep_array(x, n)); }
row_vector rep_row_vector(real x, int n) { return rep_vector(x, n)'; }
matrix rep_matrix(real x, int m, int n) { return to_matrix(rep_array(x, m, n)); }
matrix rep_matrix(vector x, int n) { return rep_matrix(x', n)'; }
matrix rep_matrix(row_vector x, int m) { return to_matrix(rep_array(x, m)); }
vector zeros_vector(int n) { return rep_vector(0, n); }
vector ones_vector(int n) { return rep_vector(1, n); }
matrix identity_matrix(int n) { return diag_matrix(ones_vector(n)); }
vector linspaced_vector(int n, real low, real high) {
  return n == 1 ? [high]' : low + (high - low) * (cumulative_sum(ones_vector(n)) - 1) / (n - 1);
}
matrix diag_matrix(vector x) { return add_diag(rep_matrix(0, size(x), size(x)), x); }
matrix add_diag(matrix x, any added) {
  matrix[rows(x), cols(x)] result = x;
  vector[min(rows(x), cols(x))] sums = diagonal(x) + (size(dims(added)) == 0 ? added : to_vector(added));
  for (i in 1 : size(sums)) result[i, i] = sums[i];
  return result;
}
vector append_row(vector x, vector y) {
  vector[size(x) + size(y)] result;
  result[ : size(x)] = x;
  result[size(x) + 1 : ] = y;
  return result;
}
vector append_row(real x, vector y) { return append_row([x]', y); }
vector append_row(vector x, real y) { return append_row(x, [y]'); }
matrix append_row(matrix x, matrix y) { return append_col(x', y')'; }
matrix append_row(matrix x, row_vector y) { return append_row(x, to_matrix(y)); }
matrix append_row(row_vector x, matrix y) { return append_row(to_matrix(x), y); }
matrix append_row(row_vector x, row_vector y) { return [x, y]; }
row_vector append_col(row_vector x, row_vector y) { return append_row(x', y')'; }
row_vector append_col(real x, row_vector y) { return append_col([x], y); }
row_vector append_col(row_vector x, real y) { return append_col(x, [y]); }
matrix append_col(matrix x, matrix y) {
  if (rows(x) != rows(y)) reject("the sizes differ");
  return to_matrix(append_row(to_vector(x), to_vector(y)), rows(x), cols(x) + cols(y));
}
matrix append_col(matrix x, vector y) { return append_col(x, to_matrix(y)); }
matrix append_col(vector x, matrix y) { return append_col(to_matrix(x), y); }
matrix append_col(vector x, vector y) { return [x', y']'; }

matrix diag_pre_multiply(any v, matrix x) { return rep_matrix(to_vector(v), cols(x)) .* x; }
matrix diag_post_multiply(matrix x, any v) { return x .* rep_matrix(to_row_vector(v), rows(x)); }
matrix quad_form_diag(matrix x, any v) { return diag_pre_multiply(v, diag_post_multiply(x, v)); }
any quad_form(matrix a, any b) { return b' * a * b; }
matrix crossprod(matrix x) { return x' * x; }
matrix tcrossprod(matrix x) { return x * x'; }
matrix multiply_lower_tri_self_transpose(matrix x) {
  matrix[rows(x), cols(x)] lower_part = x;
  for (i in 1 : rows(x)) for (j in i + 1 : cols(x)) lower_part[i, j] = 0;
  return tcrossprod(lower_part);
}
vector rows_dot_product(any x, any y) { return to_matrix(x .* y) * ones_vector(cols(x)); }
row_vector columns_dot_product(any x, any y) { return rows_dot_product(x', y')'; }
vector rows_dot_self(any x) { return rows_dot_product(x, x); }
row_vector columns_dot_self(any x) { return columns_dot_product(x, x); }

matrix cholesky_decompose(matrix x) {
  if (rows(x) != cols(x)) reject("the matrix must be square");
  matrix[rows(x), rows(x)] factor = rep_matrix(0, rows(x), rows(x));
  for (i in 1 : rows(x)) {
    for (j in 1 : i - 1) {
      if (!(abs(x[i, j] - x[j, i]) <= 1e-8 + 1e-6 * abs(x[i, j]))) reject("the matrix must be symmetric");
      factor[i, j] = (x[i, j] - dot_product(factor[i, : j - 1], factor[j, : j - 1])) / factor[j, j];
    }
    real pivot = x[i, i] - dot_self(factor[i, : i - 1]);
    if (!(pivot > 0)) reject("the matrix must be positive definite");
    factor[i, i] = sqrt(pivot);
  }
  return factor;
}
vector mdivide_left_tri_low(matrix factor, vector b) {
  if (rows(factor) != size(b) || cols(factor) != size(b)) reject("the sizes differ");
  vector[size(b)] x;
  for (i in 1 : size(b)) x[i] = (b[i] - factor[i, : i - 1] * x[ : i - 1]) / factor[i, i];
  return x;
}
matrix mdivide_left_tri_low(matrix factor, matrix b) {
  matrix[rows(b), cols(b)] x;
  for (j in 1 : cols(b)) x[ : , j] = mdivide_left_tri_low(factor, b[ : , j]);
  return x;
}
matrix inverse_spd(matrix x) { return crossprod(mdivide_left_tri_low(cholesky_decompose(x), identity_matrix(rows(x)))); }
real log_determinant_spd(matrix x) { return 2 * sum(log(diagonal(cholesky_decompose(x)))); }
matrix gp_exp_quad_cov(any x, real sigma, real length_scale) {
  if (!(sigma > 0 && length_scale > 0)) reject("the magnitude and the length scale must be positive");
  matrix[size(x), size(x)] result;
  for (i in 1 : size(x))
    for (j in 1 : size(x)) result[i, j] = square(sigma) * exp(-0.5 * squared_distance(x[i], x[j]) * inv_square(length_scale));
  return result;
}
