// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// threaded-server CONTROL SOCKET...: `nohca serve --threads 3`, for a build under TSan.
#include "adapter/serve.hpp"

int main(int count, char** arguments) {
    nohca::adapter::OptionsBuilder builder;
    builder.set_threads("threads", "3");
    builder.set_control(arguments[1]);
    for (int index = 2; index < count; ++index)
        builder.add_adapter(arguments[index]);
    nohca::adapter::serve(builder.options());
}
