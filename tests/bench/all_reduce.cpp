// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An MPI program that prints the microseconds of an all-reduce by its bytes, as JSON.
#include <cstdio>
#include <mpi.h>
#include <vector>

namespace {

double microseconds(int bytes, int rounds) {
    const std::vector<char> terms(bytes, 1);
    std::vector<char> sums(bytes);
    double started = 0;
    for (int round = -rounds / 4; round < rounds; ++round) {
        if (round == 0)
            started = MPI_Wtime();
        MPI_Allreduce(terms.data(), sums.data(), bytes / 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - started) / rounds * 1e6;
}

} // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double small = microseconds(8, 1000);
    const double large = microseconds(1 << 20, 60);
    if (rank == 0)
        std::printf("{\"8\": %f, \"1048576\": %f}\n", small, large);
    MPI_Finalize();
}
