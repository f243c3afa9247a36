# How a car's stopping distance grows with its speed, written to fit.json.
fit <- lm(dist ~ speed, data = cars)
jsonlite::write_json(list(feet_per_mph = coef(fit)[["speed"]]), "fit.json", auto_unbox = TRUE, digits = 2)
cat(R.version.string, "from", R.home(), "\n")
