exp(-4*error**2): {low: 0.3, high: 10, log: true}
alive: {low: 0.03, high: 1, log: true}
abs(velocity): {low: 0.01, high: 0.3, log: true}
force*velocity: {low: -0.1, high: -3e-3, log: true}
abs(error): {low: -3, high: -0.1, log: true}
fell: {low: -10, high: -0.3, log: true}
tilt**2: {low: -3, high: -0.1, log: true}
tilt_rate**2: {low: -0.3, high: -0.01, log: true}
force**2: {low: -0.1, high: -3e-3, log: true}
acceleration**2: {low: -0.1, high: -3e-3, log: true}
action_change**2: {low: -0.03, high: -1e-3, log: true}
abs(force) > 3: {low: -1, high: -0.03, log: true}
abs(velocity) < 0.1: {low: -1, high: -0.03, log: true}
abs(tilt) > 0.3: {low: -1, high: -0.03, log: true}
