"""A task on the Box2D engine."""

import Box2D
from plants import Plant


class Buggy(Plant):
    """Two motors drive a light buggy over rough ground. Full throttle turns it over."""

    horizon, controls = 400, 2

    def draw(self, uniform):
        self.world = Box2D.b2World(gravity=(0, -10))
        self.heights = [0.0] * 5 + [uniform(-0.5, 0.5) for _ in range(120)]
        points = [(2.0 * index - 4, height) for index, height in enumerate(self.heights)]
        ground = Box2D.b2FixtureDef(shape=Box2D.b2ChainShape(vertices_chain=points), friction=1.5)
        self.world.CreateStaticBody(fixtures=ground)
        self.body = self.add_part((0, 1.1), Box2D.b2PolygonShape(box=(0.9, 0.25)))
        self.axles = [self.add_wheel(x) for x in (-0.7, 0.7)]

    def add_part(self, position, shape):
        fixture = Box2D.b2FixtureDef(shape=shape, density=1, friction=1.5, groupIndex=-1)
        return self.world.CreateDynamicBody(position=position, fixtures=fixture)

    def add_wheel(self, x):
        wheel = self.add_part((x, 0.5), Box2D.b2CircleShape(radius=0.45))
        return self.world.CreateRevoluteJoint(
            bodyA=self.body, bodyB=wheel, anchor=wheel.position, enableMotor=True
        )

    def observe(self):
        body, place = self.body, (self.body.position.x + 4) / 2
        index = min(max(int(place), 0), len(self.heights) - 3)
        ahead = [height - body.position.y for height in self.heights[index : index + 3]]
        spins = [axle.speed for axle in self.axles]
        return body.angle, body.angularVelocity, *body.linearVelocity, *spins, place % 1, *ahead

    def move(self, *throttles):
        for axle, throttle in zip(self.axles, throttles, strict=True):
            axle.motorSpeed, axle.maxMotorTorque = (
                -30.0 if throttle > 0 else 30.0,
                8 * abs(throttle),
            )
        before = self.body.position.x
        self.world.Step(0.04, 6, 2)
        crashed = abs(self.body.angle) > 1.5 or self.body.position.x < -3
        return self.body.position.x - before - 5 * crashed, crashed
