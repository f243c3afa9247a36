// As reckoner.c, with streams, a growing container and exceptions.
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <thread>

int main() {
    std::map<long, double> table;
    std::ifstream input("input");
    std::ofstream diary("diary", std::ios::app);
    double sum = 0;
    for (long number, place = 0; input >> number;) {
        for (int stir = 0; stir < 500; stir++) {
            place = (place * 5 + number) % 100003;
            sum += table[place] = std::sin(table[place] + sum + number);
        }
        std::cout << number << ' ' << std::hexfloat << sum << '\n';
        try {
            if (number % 3 == 0) throw std::runtime_error("a third");
            diary << place << ' ' << std::hexfloat << sum << '\n';
        } catch (const std::exception &thrown) {
            diary << thrown.what() << std::endl;
            std::cout.flush();
        }
        if (!std::filesystem::exists("go")) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}
