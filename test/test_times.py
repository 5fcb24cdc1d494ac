"""Lists of times and poses, data sets' layouts, and matching frames to them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from wdci_ros.errors import WdciError
from wdci_ros.evaluation.matching import match_by_count, match_by_stamp
from wdci_ros.files.image_directories import pair_files
from wdci_ros.files.poses import read_poses
from wdci_ros.files.times import read_times

START = 1403636579763555000


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1403636579763555000\n1403636579813555000\n", START),
        ("1403636579763555\r\n1403636579813555\r\n\r\n", START),
        ("1403636579763.555\n1403636579813.555", START),
        ("\ufeff1403636579.763555\n1403636579.813555\n", START),
        ("#timestamp [ns],filename\n1403636579763555000,a.png\n1403636579813555000,b.png\n", START),
        ("2014-06-24 19:02:59.763555000\n2014-06-24 19:02:59.813555000\n", START),
        ("0.000000e+00\n5.000000e-02\n", 10**9),
        ("0\n50000\n", 10**9),
        ("7000000000\n7050000000\n", 7 * 10**9),
    ],
)
def test_times_in_any_unit(tmp_path, text, first):
    (tmp_path / "times.txt").write_bytes(text.encode())
    assert read_times(tmp_path / "times.txt", 2) == [first, first + 50_000_000]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("0\n50\n", "seconds or milliseconds"),
        ("2\n1\n", "not after"),
        ("1,5\n2,5\n", "one time on each line"),
        ("1\n", "1 times for 2"),
        ("1\nlater\n", "'later'"),
    ],
)
def test_ambiguous_times_are_rejected(tmp_path, text, expected_text):
    (tmp_path / "times.txt").write_text(text)
    with pytest.raises(WdciError, match=expected_text):
        read_times(tmp_path / "times.txt", 2)


@pytest.mark.parametrize("pose_format", ["TUM", "EuRoC", "CSV"])
def test_stamped_poses_are_interpolated_but_not_across_a_gap(tmp_path, pose_format):
    lines = {
        "TUM": ["# timestamp tx ty tz qx qy qz qw"],
        "EuRoC": ["#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x []"],
        "CSV": ["t,x,y,z,qw,qx,qy,qz"],
    }[pose_format]
    for step in (0, 1, 2, 3, 9):
        x, y, z, w = Rotation.from_rotvec([0, 0.1 * step, 0]).as_quat()
        stamp = START + step * 10**8
        row = (
            [f"{stamp // 10**9}.{stamp % 10**9:09}", step, 0, 0, x, y, z, w]
            if pose_format == "TUM"
            else [stamp, step, 0, 0, w, x, y, z, *[0] * 9 * (pose_format == "EuRoC")]
        )
        lines.append((" " if pose_format == "TUM" else ",").join(map(str, row)))
    (tmp_path / "poses").write_text("\n".join(lines))
    poses = read_poses(tmp_path / "poses")
    pose = poses.interpolate_pose(START + 15 * 10**7)
    assert pose[:3, 3] == pytest.approx([1.5, 0, 0]) and poses.is_body_frame == (
        pose_format == "EuRoC"
    )
    assert Rotation.from_matrix(pose[:3, :3]).as_rotvec() == pytest.approx([0, 0.15, 0])
    assert (
        poses.interpolate_pose(START + 5 * 10**8) is None
        and poses.interpolate_pose(START - 10**8) is None
    )


def test_a_csv_that_does_not_name_its_quaternion_is_rejected(tmp_path):
    (tmp_path / "poses").write_text("1,0,0,0,1,0,0,0\n2,0,0,0,1,0,0,0\n")
    with pytest.raises(WdciError, match="if qw comes first or last"):
        read_poses(tmp_path / "poses")


@given(st.sets(st.integers(0, 29), max_size=7), st.booleans())
def test_dropped_frames_do_not_shift_the_matching(dropped, is_stamped):
    stamps, kept_indices = [START + n * 10**8 for n in range(30)], sorted(set(range(30)) - dropped)
    frame_stamps = [stamps[n] for n in kept_indices]
    assert match_by_stamp(stamps, frame_stamps) == [
        kept_indices.index(n) if n in kept_indices else None for n in range(30)
    ]
    try:
        assert (
            match_by_count(frame_stamps, 30, stamps if is_stamped else None, "references")
            == kept_indices
        )
    except WdciError:
        assert not is_stamped and dropped & {0, 29}


@pytest.mark.parametrize(
    "sides",
    [
        ("mav0/cam0/data", "mav0/cam1/data"),
        ("cam0/data", "cam1/data"),
        ("image_0", "image_1"),
        ("training/image_2", "training/image_3", "training/image_0", "training/image_1"),
        ("image_02/data", "image_03/data"),
    ],
)
def test_data_sets_are_found_as_published(tmp_path, sides):
    for side in sides:
        (tmp_path / side).mkdir(parents=True)
        (tmp_path / side / "000007.png").touch()
    (tmp_path / "overview.png").touch()
    ((name, *files),) = pair_files(tmp_path)
    assert name == "000007" and np.array_equal(
        [file.parent for file in files], [tmp_path / side for side in sides[:2]]
    )


def test_several_sequences_are_listed(tmp_path):
    for side in ("00/image_0", "00/image_1", "01/image_0", "01/image_1"):
        (tmp_path / side).mkdir(parents=True)
    with pytest.raises(WdciError, match=r"choose one: .*00, .*01"):
        pair_files(tmp_path)
