# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Several devices under `nohca run`: their topology, scenarios on them, and the report."""

import json
import re
import subprocess
from urllib.parse import unquote

import pytest

STATED = "--devices 3 --device name=mlx5_0,numa=0,pci=3b:00.0,speed=100G --device speed=2.5G,enforce"
# perftest between two devices. Arguments are the devices, and more options.
STREAM = """
    stream() { pair 18515 "${PROGRAM:-ib_write_bw} -d $1 -x 1 ${*:3} >/dev/null" \
                          "${PROGRAM:-ib_write_bw} -d $2 -x 1 ${*:3} --report_gbits 127.0.0.1"; }
"""
HOSTILE_NAME = "<b id=x>&amp;'"


def with_tools(test):
    return pytest.mark.tools(pytest.mark.full(test))


def adapters_of(output):
    return {adapter["name"]: adapter for adapter in json.loads(output.splitlines()[-1])["adapters"]}


@pytest.mark.quick
def test_each_of_eight_devices_has_its_address_and_carries_its_connections(box):
    output = box.run("""
        rdma link; ibv_devinfo -v | grep 'GID.  1'
        for rail in 1 7; do pair cm "rping -s -a 127.$rail.0.1 -C 3" "rping -c -a 127.$rail.0.1 -C 3 -V"; done
        pair cm "rping -s -C 3" "rping -c -I 127.2.0.1 -a 127.3.0.1 -C 3 -V"
        nohca status --json""", "--devices 8").stdout
    assert re.findall(r"link (\w+)/1 state ACTIVE", output) == [f"nohca{rail}" for rail in range(8)]
    assert re.findall(r"::ffff:([\d.]+)", output)[:8] == ["192.0.2.1", *(f"127.{rail}.0.1" for rail in range(1, 8))]
    used = [name for name, adapter in adapters_of(output).items() if adapter["counters"]["rx_bytes"]]
    assert used == ["nohca1", "nohca2", "nohca3", "nohca7"]


def test_programs_see_what_has_been_stated(box):
    output = box.run(STREAM + """
        cd /sys/class/infiniband; ls | xargs
        cat mlx5_0/{device/numa_node,ports/1/rate} nohca1/ports/1/rate; realpath mlx5_0/device; ls mlx5_0/device/net
        ibv_devinfo -v -d mlx5_0 | grep -E 'active_(width|speed)' | xargs
        nohca link 400G -d nohca2; cat nohca2/ports/1/rate
        stream nohca1 nohca2 -s 65536 -n 1000 | awk '$1 == 65536 { print ($4 < 2.5) }'
        cat /sys/class/infiniband/nohca2/ports/1/counters/port_xmit_data""", STATED).stdout.splitlines()
    assert output[:4] == ["mlx5_0 nohca1 nohca2", "0", "100 Gb/sec (4X EDR)", "2.5 Gb/sec (1X SDR)"]
    assert output[4].endswith("/sys/devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0") and output[5] == "eth0"
    assert output[6] == "active_width: 4X (2) active_speed: 25.0 Gbps (32)"
    assert output[8:10] == ["400 Gb/sec (4X NDR)", "1"]
    assert int(output[10]) >= 65536 * 1000 // 4


def test_a_fabric_keeps_its_devices(box):
    result = box.run("nohca run -- ibv_devices | grep -c nohca; nohca run --devices 2 -- true; "
                     "nohca run --devices 3 -- true", "--devices 2", check=False)
    assert (result.stdout, result.returncode) == ("2\n", 1) and "is in use with other devices" in result.stderr


def test_a_fault_on_one_device_leaves_the_other(box):
    output = box.run("""
        nohca fault set link-down -d nohca1 >/dev/null; rdma link
        pair cm "rping -s -C 3" "rping -c -a 127.0.0.1 -C 3 -V"
        nohca fault clear; cat /sys/class/infiniband/nohca{0,1}/ports/1/counters/link_downed""", "--devices 2").stdout
    assert re.findall(r" state (\w+)", output) == ["ACTIVE", "DOWN"] and output.endswith("0\n1\n")


def test_a_scenario_flaps_a_link_and_the_status_passes_through(box):
    box.shell("echo 'at 0 rail 1 of guest 2 goes down for 20ms every 50ms 3 times' >/tmp/plan")
    result = box.run("""
        await 'grep -qx 3 /sys/class/infiniband/nohca1/ports/1/counters/link_downed'
        await '! nohca fault list | grep -q .'
        cat /sys/class/infiniband/nohca0/ports/1/counters/link_downed; exit 7""",
                     "--devices 2 --scenario /tmp/plan", check=False)
    assert (result.stdout, result.returncode) == ("0\n", 7)
    refused = box.run("echo ran", "--scenario /tmp/plan", check=False)
    assert (refused.stdout, refused.returncode) == ("", 2) and "/tmp/plan:1: there is no rail 1" in refused.stderr


def test_senders_slow_down_for_a_slow_receiver(box):
    output = box.run(STREAM + """
        nohca fault set rate 200Mbit --direction in -d nohca0
        stream nohca0 nohca1 -q 16 -s 16384 -n 100 -t 16
        nohca status --json""", "--devices 2").stdout
    receiver, sender = (adapter["counters"] for adapter in adapters_of(output).values())
    assert receiver["np_ecn_marked_roce_packets"] >= receiver["np_cnp_sent"] >= sender["rp_cnp_handled"] > 16
    assert sender["error_completions"] == 0


def make_report(box):
    box.shell("echo 'at 300ms rail 1 rate 1Gbit for 600ms' >/tmp/plan")
    box.run(STREAM + f"""
        ln -s /usr/bin/ib_write_bw "/tmp/{HOSTILE_NAME}"
        hostile() {{ "/tmp/{HOSTILE_NAME}" "$@"; }}
        PROGRAM=hostile stream nohca0 nohca1 -D 2
        mistake-no-remote-write || true""", "--devices 2 --scenario /tmp/plan --report /tmp/report.html")
    return box.shell("cat /tmp/report.html").stdout


def test_the_report_has_traffic_faults_and_errors(box):
    page = make_report(box)
    first, second = page.split("<section>")[1:]
    assert "REM_ACCESS_ERR" in first and "class='error'" in first and "rate 1Gbit" not in first
    assert "rate 1Gbit" in second and "class='fault'" in second and re.search(r"out [\d.]+[MG]B", second)
    assert "<b id" not in page and "&#60;b id=x&#62;&#38;amp;&#39; (pid" in second


@with_tools
def test_a_browser_draws_the_report_and_keeps_names_as_text(box, tmp_path):
    (tmp_path / "report.html").write_text(make_report(box))
    # The report allows no script, so another page looks into it.
    (tmp_path / "probe.html").write_text("""<iframe src=report.html width=1000 onload="
        const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
        document.body.textContent = encodeURIComponent(JSON.stringify({
            owners: all('.owner').map(cell => cell.textContent), intruders: all('b, script, [src], [href]').length,
            curves: all('polyline').map(curve => [curve.getBBox().width, curve.getBBox().height]),
            faults: all('.fault').map(band => [band.textContent, band.getBoundingClientRect().width])}))"></iframe>""")
    browser = ["unshare", "--net", "chromium", "--headless", "--no-sandbox", "--allow-file-access-from-files",
               f"--user-data-dir={tmp_path}/profile", "--dump-dom", f"file://{tmp_path}/probe.html"]
    dom = subprocess.run(browser, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(unquote(re.search(r"<body>(%7B[^<\s]*)", dom)[1]))
    assert seen["intruders"] == 0 and any(owner.startswith(f"{HOSTILE_NAME} (pid ") for owner in seen["owners"])
    assert any(width > 400 and height > 50 for width, height in seen["curves"])
    assert seen["faults"] and all(text == "rate 1Gbit" and width > 0 for text, width in seen["faults"])


@with_tools
def test_ibstat_and_hwloc_show_the_devices(box):
    output = box.run("ibstat mlx5_0; ibstat -l; lstopo-no-graphics --whole-io", STATED).stdout
    assert re.search(r"CA type: nohca\n(?:.*\n)*?\s+State: Active\n.*\n\s+Rate: 100\n", output)
    assert sorted(re.findall(r'OpenFabrics "(\w+)"', output)) == ["mlx5_0", "nohca1", "nohca2"]


@with_tools
def test_gloo_reduces_over_two_devices(box):
    output = box.run("/tmp/src/examples/gloo.sh; nohca status --json", "--devices 2").stdout
    assert len(re.findall(r"rank \d on nohca[01]: right", output)) == 8
    assert all(adapter["counters"]["tx_bytes"] > 40 << 20 for adapter in adapters_of(output).values())
