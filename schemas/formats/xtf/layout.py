"""The structures of XTF, revision 41, as far as they are used."""

from ..framing import layout

FILE_FORMAT = 123
MAGIC = 0xFACE
SONAR_PACKET, NAVIGATION_PACKET = 0, 42
PORT_CHANNEL, STARBOARD_CHANNEL, BATHYMETRY_CHANNEL = 1, 2, 3
DEGREES = 3
GROUND_RANGE = 2

FILE_HEADER = layout(
    256,
    format=(0, "u1"),
    system=(1, "u1"),
    program=(2, "S8"),
    version=(10, "S8"),
    sonar=(18, "S16"),
    nav_units=(164, "<u2"),
    sonar_channels=(166, "<u2"),
    bathymetry_channels=(168, "<u2"),
)
CHANNEL_INFO = layout(
    128,
    type=(0, "u1"),
    correction=(2, "<u2"),
    unipolar=(4, "<u2"),
    sample_bytes=(6, "<u2"),
    legacy_count=(8, "<u4"),
    name=(12, "S16"),
    frequency=(32, "<f4"),
    sample_format=(74, "u1"),
)
PACKET = layout(14, magic=(0, "<u2"), type=(2, "u1"), channels=(4, "<u2"), length=(10, "<u4"))
PING = layout(
    256,
    magic=(0, "<u2"),
    channels=(4, "<u2"),
    length=(10, "<u4"),
    year=(14, "<u2"),
    month=(16, "u1"),
    day=(17, "u1"),
    hour=(18, "u1"),
    minute=(19, "u1"),
    second=(20, "u1"),
    hundredths=(21, "u1"),
    number=(28, "<u4"),
    sound_mps=(32, "<f4"),
    ship_y=(128, "<f8"),
    ship_x=(136, "<f8"),
    y=(160, "<f8"),
    x=(168, "<f8"),
    cable_m=(178, "<u2"),
    layback_m=(184, "<f4"),
    depth_m=(192, "<f4"),
    altitude_m=(196, "<f4"),
    heading_deg=(212, "<f4"),
)
PING_CHANNEL = layout(
    64,
    number=(0, "<u2"),
    slant_m=(4, "<f4"),
    ground_m=(8, "<f4"),
    delay_s=(12, "<f4"),
    duration_s=(16, "<f4"),
    count=(42, "<u4"),
    weight=(58, "<i2"),
)
NAVIGATION = layout(64, y=(33, "<f8"), x=(41, "<f8"))
