// matrix.arch = ["sm_60", "sm_80"]
struct Row { float4 cells[64]; };
struct Table { Row rows[5]; static int count; };
__global__ void k(Table table, float *x) { *x = table.rows[1].cells[2].x; } // expect: resource-limit when arch <= sm_60
