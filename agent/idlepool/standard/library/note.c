/* The note by which `submit` knows a relinked program, with the CPU features that it was linked for. */

__asm__(".pushsection .note.idlepool, \"a\", @note\n"
        ".balign 4\n"
        ".long 9, 2f - 1f, 1\n"
        ".asciz \"idlepool\"\n"
        ".balign 4\n"
        "1: .asciz \"checkpoints:"
#ifdef __SSE3__
        " pni"
#endif
#ifdef __SSSE3__
        " ssse3"
#endif
#ifdef __SSE4_1__
        " sse4_1"
#endif
#ifdef __SSE4_2__
        " sse4_2"
#endif
#ifdef __POPCNT__
        " popcnt"
#endif
#ifdef __AVX__
        " avx"
#endif
#ifdef __AVX2__
        " avx2"
#endif
#ifdef __FMA__
        " fma"
#endif
#ifdef __F16C__
        " f16c"
#endif
#ifdef __BMI__
        " bmi1"
#endif
#ifdef __BMI2__
        " bmi2"
#endif
#ifdef __AVX512F__
        " avx512f"
#endif
#ifdef __AVX512BW__
        " avx512bw"
#endif
#ifdef __AVX512DQ__
        " avx512dq"
#endif
#ifdef __AVX512VL__
        " avx512vl"
#endif
#ifdef __LZCNT__
        " abm"
#endif
#ifdef __MOVBE__
        " movbe"
#endif
#ifdef __SSE4A__
        " sse4a"
#endif
#ifdef __FMA4__
        " fma4"
#endif
#ifdef __XOP__
        " xop"
#endif
#ifdef __GFNI__
        " gfni"
#endif
#ifdef __AVXVNNI__
        " avx_vnni"
#endif
#ifdef __AVX512CD__
        " avx512cd"
#endif
#ifdef __AVX512VBMI__
        " avx512vbmi"
#endif
#ifdef __AVX512VBMI2__
        " avx512_vbmi2"
#endif
#ifdef __AVX512VNNI__
        " avx512_vnni"
#endif
#ifdef __AVX512IFMA__
        " avx512ifma"
#endif
#ifdef __AVX512BITALG__
        " avx512_bitalg"
#endif
#ifdef __AVX512VPOPCNTDQ__
        " avx512_vpopcntdq"
#endif
#ifdef __AVX512FP16__
        " avx512_fp16"
#endif
        " " FEATURES_IN_OBJECTS "\"\n"
        "2: .balign 4\n"
        ".popsection");
