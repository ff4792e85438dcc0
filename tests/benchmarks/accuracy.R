# Rscript accuracy.R FOLDER fits mgcv's bam once, and prints [seconds, null]; or null for over two classes.
suppressMessages(library(mgcv))
rows <- read.csv(file.path(commandArgs(trailingOnly = TRUE)[1], "train.csv"), stringsAsFactors = TRUE, na.strings = "")
if (nlevels(rows$target) > 2) {
  cat("null\n")
  quit()
}

# bam takes no gaps, and needs ten values for a curve.
terms <- c()
for (name in setdiff(names(rows), "target")) {
  column <- rows[[name]]
  if (is.numeric(column)) column[is.na(column)] <- median(column, na.rm = TRUE)
  if (is.factor(column)) column <- addNA(column, ifany = TRUE)
  rows[[name]] <- column
  distinct <- length(unique(column))
  is_curved <- is.numeric(column) && distinct >= 10
  if (distinct > 1) terms <- c(terms, if (is_curved) sprintf("s(%s, bs='cr')", name) else name)
}
family <- if (is.factor(rows$target)) binomial() else gaussian()
if (is.factor(rows$target)) rows$target <- as.integer(rows$target) - 1

invisible(bam(dist ~ s(speed, bs = "cr"), data = cars, discrete = TRUE))  # loads what the first fit would wait for
seconds <- system.time(suppressWarnings(
  bam(reformulate(terms, "target"), family, rows, discrete = TRUE, nthreads = parallel::detectCores())
))[["elapsed"]]
cat(sprintf("[%g, null]\n", seconds))
