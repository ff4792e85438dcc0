# Rscript peers.R NAME FOLDER prints [seconds, answer].
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(arguments[2], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
X <- matrix(read("X"), nrow = length(y))
set.seed(0)

# glmnet is serial, so its folds go to every core.
glmnet_cv <- function(..., inputs = X, nfolds = 10) {
  library(glmnet)
  parallel <- requireNamespace("doMC", quietly = TRUE)
  if (parallel) doMC::registerDoMC(parallel::detectCores())
  force(inputs)
  function() min(cv.glmnet(inputs, y, nfolds = nfolds, parallel = parallel, ...)$cvm)
}

# The indicators of every level, made before the timing starts.
sparse_cv <- function(family) {
  codes <- matrix(read("codes"), nrow = length(y))
  indicators <- apply(codes, 2, function(code) Matrix::sparseMatrix(seq_along(y), code + 1, x = 1), simplify = FALSE)
  inputs <- do.call(cbind, c(indicators, list(X)))
  glmnet_cv(family = family, nlambda = read("points"), lambda.min.ratio = 1e-3, inputs = inputs, nfolds = read("folds"))
}

call <- suppressMessages(switch(arguments[1],
  r_lasso = glmnet_cv(lambda.min.ratio = if (nrow(X) > ncol(X)) 1e-3 else 1e-2),
  r_logistic = {
    deviance <- glmnet_cv(family = if (max(y) > 1) "multinomial" else "binomial", alpha = read("alpha"))
    function() deviance() / 2
  },
  r_sparse_gaussian = sparse_cv("gaussian"),
  r_sparse_binomial = sparse_cv("binomial"),
  r_sparse_poisson = sparse_cv("poisson"),
  r_leaps = {
    library(leaps)
    function() summary(regsubsets(X, y, nvmax = 18, really.big = TRUE))$rss[18] / length(y)
  }
))
times <- c()
while (length(times) < 3 && sum(times) < 2) times <- c(times, system.time(answer <- call())[["elapsed"]])
cat(sprintf("[%g, %.12g]\n", median(times), answer))
