angle**2: {low: -1, high: -0.03, log: true}
velocity**2: {low: -0.03, high: -1e-3, log: true}
torque**2: {low: -0.1, high: -3e-3, log: true}
abs(torque_change): {low: -0.1, high: -3e-3, log: true}
abs(velocity) > 6: {low: -1, high: -0.03, log: true}
height: {low: 0.1, high: 3, log: true}
upright: {low: 0.1, high: 3, log: true}
torque*velocity: {low: 1e-3, high: 0.03, log: true}
