"""A folder that stands in for /sys and /proc, to play a battery, a processor's heat and memory."""

from idlepool.home import ROOT_VARIABLE


class MadeUpMachine:
    def __init__(self, root):
        self.root = root
        self.env = {ROOT_VARIABLE: str(root)}
        root.mkdir(parents=True, exist_ok=True)

    def write(self, folder, **files):
        """Each file changes in one step, as the kernel's do."""
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (self.root / "draft").write_text(f"{value}\n")
            (self.root / "draft").replace(self.root / folder / name)

    def supply(self, name, **files):
        self.write(f"sys/class/power_supply/{name}", **files)

    def battery(self, percent, *, plugged_in=True, status=None):
        self.supply("AC", type="Mains", online=int(plugged_in))
        status = status or ("Charging" if plugged_in else "Discharging")
        self.supply("BAT0", type="Battery", present=1, capacity=percent, status=status)

    def heat(self, celsius):
        self.write("sys/class/hwmon/hwmon0", name="coretemp", temp1_label="Package id 0", temp1_input=celsius * 1000)

    def memory(self, available_mib, total_mib=65536):
        self.write(
            "proc", meminfo=f"MemTotal: {total_mib << 10} kB\nMemFree: 1 kB\nMemAvailable: {available_mib << 10} kB"
        )

    def memory_waits(self, seconds):
        line = "avg10=0.00 avg60=0.00 avg300=0.00 total="
        self.write("proc/pressure", memory=f"some {line}{round(seconds * 1e6)}\nfull {line}0")

    def real_memory(self):
        (self.root / "proc").mkdir(exist_ok=True)
        (self.root / "proc/meminfo").symlink_to("/proc/meminfo")
