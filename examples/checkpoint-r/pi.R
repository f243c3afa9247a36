# Estimates pi from random points, and saves its place every five minutes.

rounds <- as.integer(commandArgs(trailingOnly = TRUE)[1])
points <- 1e6
set.seed(1)
done <- 0
inside <- 0
if (file.exists("state.RData")) load("state.RData")

began <- proc.time()[["elapsed"]]
while (done < rounds) {
  inside <- inside + sum(runif(points)^2 + runif(points)^2 < 1)
  done <- done + 1
  if (proc.time()[["elapsed"]] - began > 300) {
    # With the generator's state, the answer is that of an undisturbed run.
    save(list = c("done", "inside", ".Random.seed"), file = "state.RData")
    quit(save = "no", status = 85)
  }
}

unlink("state.RData")
cat(sprintf("pi is about %.6f\n", 4 * inside / (rounds * points)))
