# Cross-validates a logistic elastic net on FOLDER/train.csv, and prints its seconds and its predictions for FOLDER/test.csv.
suppressMessages(library(glmnet))
folder <- commandArgs(trailingOnly = TRUE)[1]
train <- read.csv(file.path(folder, "train.csv"))
test <- read.csv(file.path(folder, "test.csv"))
features <- function(frame) as.matrix(frame[names(frame) != "y"])
x <- features(train)
set.seed(0)
seconds <- system.time(
  model <- cv.glmnet(x, train$y, family = "binomial", alpha = 0.5, nfolds = 5, lambda.min.ratio = 1e-3)
)[["elapsed"]]
cat(seconds, predict(model, features(test), s = "lambda.min", type = "response"), sep = "\n")
