/* Classifies two flowers with an exported model:

       python c_host_export.py
       cc -std=c99 -O3 -I. c_host.c iris.c -o c_host && ./c_host
*/
#include <stdio.h>

#include "iris.h"

int main(void) {
    const double flowers[2 * IRIS_N_INPUTS] = {5.1, 3.5, 1.4, 0.2, 6.7, 3.0, 5.6, 2.3};
    double outputs[2 * IRIS_N_OUTPUTS];
    int row;
    if (iris_predict_batch(flowers, 2, outputs) != 0) return 1;
    for (row = 0; row < 2; row++) puts(iris_labels[iris_best_class(outputs + row * IRIS_N_OUTPUTS)]);
    return 0;
}
