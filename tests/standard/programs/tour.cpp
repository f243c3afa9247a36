// Is checkpointed in the middle of unwinding.
#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>

struct Interrupter {
    bool wanted;
    ~Interrupter() {
        if (wanted && std::getenv("IDLEPOOL_IMAGE")) std::raise(SIGUSR2);
    }
};

int main() {
    std::ifstream input("input");
    std::ofstream log("log", std::ios::app);
    std::map<std::string, double> seen;
    for (int step = 0, number; step < 20 && input >> number; step++) {
        for (int i = 0; i < 200; i++) try {
            Interrupter interrupter{i == 100};
            throw std::runtime_error(std::to_string(i * number % 37));
        } catch (const std::exception &error) {
            seen[error.what()] += std::log(i + 1.5);
        }
        log << std::hexfloat << seen.begin()->second << std::endl;
        std::cout << step << ' ' << seen.size() << '\n';
    }
}
