# Simulates the three samples in this folder, and writes the survey package's answers for them.
# Run it here with `Rscript answers.R`.
library(survey)
set.seed(1)

hospital <- function(films, prevalence, films_each) {
  patient <- sample(films / films_each, films, replace = TRUE)
  label <- rbinom(films, 1, prevalence)
  shared <- rnorm(films)[patient]
  score <- function(shift) round(plogis(0.7 * (shared + rnorm(films)) + shift * label - 2), 3)
  report <- rbinom(films, 1, ifelse(label == 1, 0.8, 0.02))
  data.frame(patient, label, report, a = score(2), b = score(1.4))
}

drawn <- function(films, stratum, each) {
  do.call(rbind, lapply(split(films, stratum), function(own) {
    cbind(own[sample(nrow(own), each), ], weight = round(nrow(own) / each, 4))
  }))
}

by_report <- hospital(5000, 0.08, 1)
by_score <- hospital(600, 0.3, 6)
samples <- list(
  by_report = drawn(by_report, by_report$report, 60),
  by_score_clustered = drawn(by_score, by_score$a >= 0.3, 60),
  uneven = cbind(hospital(100, 0.4, 2), weight = round(rlnorm(100), 4))
)

answers <- do.call(rbind, lapply(names(samples), function(case) {
  films <- samples[[case]][c("patient", "label", "a", "b", "weight")]
  write.csv(films, paste0(case, ".csv"), row.names = FALSE, quote = FALSE)
  films <- transform(films, call = 1 * (a >= 0.3), other = 1 * (b >= 0.3), logit = qlogis(a))
  design <- svydesign(ids = ~patient, weights = ~weight, data = films)
  fit <- function(model) {
    svyglm(model, design, family = quasibinomial(), control = glm.control(epsilon = 1e-14))
  }
  figures <- list(
    sensitivity = svymean(~call, subset(design, label == 1)),
    specificity = svymean(~ I(1 - call), subset(design, label == 0)),
    ppv = svymean(~label, subset(design, call == 1)),
    npv = svymean(~ I(1 - label), subset(design, call == 0)),
    brier = svymean(~ I((a - label)^2), design),
    calibration_slope = fit(label ~ logit),
    calibration_intercept = fit(label ~ offset(logit)),
    sensitivity_difference = svymean(~ I(call - other), subset(design, label == 1))
  )
  last <- function(of) sprintf("%.12f", sapply(figures, function(own) tail(c(of(own)), 1)))
  data.frame(case, metric = names(figures), estimate = last(coef), se = last(SE))
}))
write.csv(answers, "answers.csv", row.names = FALSE, quote = FALSE)
cat(R.version.string, "survey", format(packageVersion("survey")), "\n")
