package mesostest

import "testing"

func TestZooKeeperServesAgainAfterARestart(t *testing.T) {
	zooKeeper := StartZooKeeper(t)
	zooKeeper.Kill()
	if zooKeeperServes(zooKeeper.Address()) == nil {
		t.Error("a killed ZooKeeper serves")
	}
	zooKeeper.Start()
	if err := zooKeeperServes(zooKeeper.Address()); err != nil {
		t.Error(err)
	}
}

func TestAStandbyMasterTakesOverWithTheAgents(t *testing.T) {
	c := Start(t, Options{Masters: 3, ZooKeeperDigest: "mesos:sesame", Principal: "berth", Secret: "open sesame"})
	first := c.Leader()
	first.Kill()
	second := c.Leader()
	c.WaitForAgents(1)
	first.Start()
	if leader := c.Leader(); leader != second || leader == first {
		t.Errorf("%s led, then %s, and now %s", first.name, second.name, leader.name)
	}
}
