from idlepool.workstation.hardware import cpu_features, platform_attributes


def test_cpu_features_are_the_instruction_sets_among_the_kernels_flags(tmp_path):
    cpuinfo = tmp_path / "cpuinfo"
    cpuinfo.write_text("processor\t: 0\nflags\t\t: fpu sse4_2 hypervisor avx2 xsave ibrs\nvmx flags\t: ept\n")
    assert cpu_features(cpuinfo) == "avx2,sse4_2,xsave"


def test_a_system_that_names_no_cpu_features_advertises_an_empty_list(tmp_path):
    assert cpu_features(tmp_path / "absent") == ""
    assert "CpuFeatures" in platform_attributes()
