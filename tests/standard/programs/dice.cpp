// Draws from one random_device on both sides of a checkpoint.
#include <csignal>
#include <cstdio>
#include <random>

int main() {
    std::random_device device;
    unsigned first = device();
    std::raise(SIGUSR2);
    std::puts(device() == first && device() == first ? "stuck" : "random");
}
