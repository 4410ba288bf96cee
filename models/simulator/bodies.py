"""A human figure in the poses in which the drowned, and training dummies, are found."""

import numpy as np

from .relief import Relief


def _step(start: np.ndarray, length_m: float, bearing: float, rise: float) -> np.ndarray:
    flat = length_m * np.cos(rise)
    return start + np.array(
        [flat * np.cos(bearing), flat * np.sin(bearing), length_m * np.sin(rise)]
    )


def body(rng: np.random.Generator) -> Relief:
    stature = rng.uniform(1.45, 1.95)
    girth = stature / 1.75 * rng.uniform(0.85, 1.35)  # clothes included
    pose = rng.choice(["flat", "spread", "side", "hanging"], p=[0.35, 0.3, 0.15, 0.2])
    relief = Relief(1.6 * stature, 1.3 * stature, 0.02)
    chest_m = 0.12 * girth

    # A body near neutral buoyancy hangs face down from its chest or hips, limbs on the bed.
    lifts = rng.uniform(0.0, 0.35, 2) * (pose == "hanging")
    hips = np.array([0, 0, chest_m + lifts[0]])
    neck = np.array([0.29 * stature, rng.normal(0, 0.04), chest_m + lifts[1]])
    roll = rng.uniform(1.0, 1.5) if pose == "side" else rng.normal(0, 0.2)
    across = np.array([0, np.cos(roll), np.sin(roll)]) * girth
    hips[2] += 0.06 * abs(across[2])
    neck[2] += 0.08 * abs(across[2])
    trunk_echo = rng.uniform(1, 2.5)  # gas in the chest
    head = _step(neck, 0.13 * stature, rng.normal(0, 0.3), -rng.uniform(0, 0.3))
    relief.rod(head, head + np.array([0.04, 0, 0]), (0.095, 0.09), rng.uniform(0.8, 2.5))

    curl = rng.choice([-1, 1])
    for side in (-1, 1):
        shoulder, hip = neck + side * 0.17 * across, hips + side * 0.08 * across
        chest = neck + side * 0.08 * across - np.array([0.04, 0, 0])
        relief.rod(hips + side * 0.06 * across, chest, (0.9 * chest_m, chest_m), trunk_echo)
        # Bearings from the head: the upper bone's, then the bend at the joint.
        if pose == "side":
            arm = curl * rng.uniform(0.8, 2.4), -curl * rng.uniform(0, 1.4)
            leg = np.pi - curl * rng.uniform(0.1, 1.2), curl * rng.uniform(0.2, 1.5)
        elif pose == "spread":
            arm = side * rng.uniform(0.6, 2.2), -side * rng.uniform(-0.2, 0.9)
            leg = np.pi - side * rng.uniform(0.08, 0.55), side * rng.uniform(-0.1, 0.5)
        else:
            arm = side * rng.uniform(0.5, 3.0), -side * rng.uniform(-0.4, 1.8)
            leg = np.pi - side * rng.uniform(0, 0.3), side * rng.uniform(-0.1, 0.4)
        for joint, (bearing, bend), bones, radii in (
            (shoulder, arm, (0.18, 0.22), (0.058, 0.048, 0.038)),
            (hip, leg, (0.25, 0.26), (0.09, 0.066, 0.05)),
        ):
            raised = rng.random() < 0.3
            for i, bone in enumerate(bones):
                rise = rng.uniform(-0.3, 0.8) if raised else -rng.uniform(0.1, 0.7)
                end = _step(joint, bone * stature, bearing + i * bend, rise)
                end[2] = max(end[2], radii[i + 1] * girth)
                relief.rod(joint, end, (radii[i] * girth, radii[i + 1] * girth))
                joint = end
        boot = _step(joint, 0.15, rng.uniform(0, 2 * np.pi), rng.uniform(0, 1.3))
        relief.rod(joint, boot, (0.055, 0.045), rng.uniform(1, 3))
    relief.roughen(rng, 0.3, rng.uniform(0.003, 0.015), rng.uniform(1, 4))
    relief.sink(rng.uniform(0, 0.05))
    return relief.finished()
