General:
  POI: mu
  InputPath: "{SamplePath}.root"

Regions:
  - Name: SR
    Label: Signal region
    Filter: (nb == 2) & (met > 140)
    Variable: mass
    AxisTitle: Mass [GeV]
    Binning: [200, 350, 500, 600, 700, 1000]
    Overflow: true
    Blind: true
  - Name: VR
    Label: Validation region
    Filter: (nb == 1) & (met > 140)
    Variable: mass
    AxisTitle: Mass [GeV]
    Binning: [200, 350, 550, 1000]
    Mask: true
  - Name: CR_top
    Label: Top control region
    Filter: (nb == 2) & (met <= 140)
    Variable: mass
    AxisTitle: Mass [GeV]
    Binning: [200, 300, 400, 550, 1000]
  - Name: CR_w
    Label: W control region
    Filter: nb == 0
    Variable: met
    AxisTitle: Missing energy [GeV]
    Binning: [0, 70, 140, 400]

Samples:
  - {Name: data, SamplePath: data, Tree: nominal, Data: true}
  - {Name: signal, SamplePath: signal, Tree: nominal, Weight: weight, Label: "Z'"}
  - {Name: top, SamplePath: top, Tree: nominal, Weight: weight, Label: '$t\bar{t}$'}
  - {Name: wjets, SamplePath: wjets, Tree: nominal, Weight: weight, Label: W + jets}
  - {Name: diboson, SamplePath: diboson, Tree: nominal, Weight: weight, Label: Diboson}

NormFactors:
  - {Name: mu, Samples: signal}
  - {Name: k_top, Samples: top}
  - {Name: k_w, Samples: wjets}

Systematics:
  - Name: lumi
    Type: Normalization
    Samples: [signal, diboson]
    Up: {Normalization: 0.02}
    Down: {Normalization: -0.02}
  - Name: btag
    Group: detector
    Type: NormPlusShape
    Up: {Weight: weight * btag_up}
    Down: {Weight: weight * btag_down}
  - Name: mass_scale
    Group: detector
    Type: NormPlusShape
    Samples: [signal, top]
    Regions: [SR, VR, CR_top]
    Up: {Variable: mass * 1.01}
    Down: {Symmetrize: true}
    Only: Shape
  - Name: generator
    Group: theory
    Type: NormPlusShape
    Samples: top
    Up: {Tree: other}
    Down: {Symmetrize: true}
    Smoothing: {Algorithm: "353QH, twice"}
  - Name: scales
    Group: theory
    Type: Envelope
    Samples: [top, wjets]
    Decorrelate: Samples
    Members: {Weight: "weight * scale{i}", From: 1, To: 3}
