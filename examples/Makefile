# Small analyses of made-up data. `make -j2` puts every table and figure in build/.
# Each command writes its target with -o, whole or not at all.

HEPSTAT ?= hepstat
SHELL := bash
.SHELLFLAGS := -o pipefail -c
.DELETE_ON_ERROR:
.SECONDARY:

ANALYSES := rare-decay search blinded unblinded measurement bump-hunt average reinterpretation b-decay oscillation unfolding
.PHONY: all clean gallery $(ANALYSES)
all: $(ANALYSES) gallery

build:
	mkdir -p $@
clean:
	rm -rf build

# A figure or a table of the newest result in a document. LOOK holds a figure's own options.
build/%.pdf: build/%.json
	$(HEPSTAT) plot $< $(LOOK) -o $@ > /dev/null
build/%.png: build/%.json
	$(HEPSTAT) plot $< $(LOOK) -o $@ > /dev/null

# ---- A rare decay: 2 events seen, and 5 in a sideband four times as large. The default method uses toys.

rare-decay: build/rare-limit.pdf build/rare-belt.pdf build/rare-posterior.pdf build/rare-limit.md

build/rare-model.json: | build
	$(HEPSTAT) model -n 2 --off 5 --tau 4 -o $@
build/rare-limit.json build/rare-limit.md: build/rare-model.json
	$(HEPSTAT) limit $< --cl 0.9 -o $@
build/rare-belt.json: build/rare-model.json
	$(HEPSTAT) belt $< -o $@
build/rare-posterior.json: build/rare-model.json
	$(HEPSTAT) limit $< --cl 0.9 --method bayes --prior flat --prior jeffreys -o $@
build/rare-limit.pdf build/rare-posterior.pdf: LOOK = --xlabel 'Signal events'
build/rare-belt.pdf: LOOK = --ylabel 'True signal events'

# ---- A search, from ROOT histograms to a Brazil plot. A new mass runs only its own limit.

MASSES := 300 400 500 600 700 800 900
BACKGROUNDS := -b top -b background --float top --norm-syst lumi=2%

search: build/search-brazil.pdf build/search-fit.pdf

build/search-m%.json: data/search.root | build
	$(HEPSTAT) check $< -s zprime$* $(BACKGROUNDS) | $(HEPSTAT) limit -o $@
build/search-brazil.pdf build/search-brazil.png: $(MASSES:%=build/search-m%.json) data/search-theory.csv
	$(HEPSTAT) plot $(filter %.json,$^) --scan mass --cross-sections data/search-theory.csv \
	    --normalised-to 100 --xlabel "Z' mass" --unit GeV --yunit fb --note 'Made-up data' -o $@ > /dev/null
build/search-fit.json: build/search-m600.json
	$(HEPSTAT) fit $< -o $@
build/search-fit.pdf: LOOK = --xlabel Mass --unit GeV

# ---- A search from ntuples. Its file blinds the signal region and masks the validation region.

NTUPLES := data/analysis/search.yml $(wildcard data/analysis/*.root)

blinded: build/blinded-fit.pdf build/blinded-limit.md build/blinded-systematics.md

build/blinded-fit.json: $(NTUPLES) | build
	$(HEPSTAT) check $< | $(HEPSTAT) fit -o $@
build/blinded-limit.md: build/blinded-fit.json
	$(HEPSTAT) limit $< -o $@
build/blinded-systematics.md: build/blinded-fit.json
	$(HEPSTAT) syst-table $< --group detector --group theory -o $@

# Once the validation region agrees with its prediction:
unblinded: build/unblinded-fit.pdf build/unblinded-limit.md build/unblinded-ranking.pdf

build/unblinded-fit.json: $(NTUPLES) | build
	$(HEPSTAT) fit $< --unblind --minos mu -o $@
build/unblinded-limit.md: build/unblinded-fit.json
	$(HEPSTAT) limit $< -o $@
build/unblinded-ranking.json: build/unblinded-fit.json
	$(HEPSTAT) syst-table $< --method impacts -o $@

# ---- A measurement, with its table of systematics, its ranking and its likelihood scan.

measurement: build/measurement-systematics.tex build/measurement-ranking.pdf build/measurement-scan.pdf \
    build/measurement-fit.pdf build/measurement-hepdata.zip

build/measurement-fit.json: data/measurement.root | build
	$(HEPSTAT) fit $< -s signal $(BACKGROUNDS) --norm-syst acceptance:signal=6% --minos mu -o $@
build/measurement-systematics.tex build/measurement-hepdata.zip: build/measurement-fit.json
	$(HEPSTAT) syst-table $< -o $@
build/measurement-ranking.json: build/measurement-fit.json
	$(HEPSTAT) syst-table $< --method impacts -o $@
build/measurement-scan.json: build/measurement-fit.json
	$(HEPSTAT) profile $< -o $@
build/measurement-fit.pdf: LOOK = --xlabel Mass --unit GeV

# ---- A bump hunt: a peak on a smooth spectrum, with its local and global significance.

bump-hunt: build/bump-p0.pdf build/bump-global.md build/bump-fit.pdf

build/bump-scan.json: data/mgg.csv | build
	$(HEPSTAT) significance $< --signal-shape 'gauss(sigma=2)' --background-shape exp \
	    --scan signal_mean=110:150:81 -o $@
build/bump-p0.json build/bump-global.md: build/bump-scan.json
	$(HEPSTAT) lee $< -o $@
build/bump-fit.json: data/mgg.csv | build
	$(HEPSTAT) fit $< --signal-shape 'gauss(sigma=2)' --background-shape exp -o $@
build/bump-fit.pdf: LOOK = --xlabel '$$m_{\gamma\gamma}$$' --unit GeV --panel difference
build/bump-p0.pdf: LOOK = --xlabel '$$m_{\gamma\gamma}$$' --unit GeV

# ---- A B decay: tails from simulation, a mass fit, and the lifetime of the sWeighted signal.

MASS_FIT := --observable mass --window 5.0:5.6 --signal-shape crystal_ball
IN_DATA := --background-shape exp --constrain-from build/b-tails.json:signal_alpha,signal_n

b-decay: build/b-mass.pdf build/b-lifetime.pdf

build/b-tails.json: data/b-simulated.csv | build
	$(HEPSTAT) fit $< $(MASS_FIT) -o $@
build/b-mass.json: data/b-decays.csv build/b-tails.json
	$(HEPSTAT) fit $< $(MASS_FIT) $(IN_DATA) -o $@
build/b-weighted.csv: data/b-decays.csv build/b-tails.json
	$(HEPSTAT) sweights $< $(MASS_FIT) $(IN_DATA) -o $@
build/b-lifetime.json: build/b-weighted.csv
	$(HEPSTAT) fit $< --observable time --window 0:15 --weight signal_weight \
	    --signal-shape decay --poi signal_tau -o $@
build/b-mass.pdf: LOOK = --xlabel Mass --unit GeV --bins 60 --style lhcb --experiment 'Made-up data' \
    --name 'signal=$$B^0$$' --name background=Combinatorial
build/b-lifetime.pdf: LOOK = --xlabel 'Decay time' --unit ps

# ---- An average of four lifetimes that share the detector's alignment and momentum scale.

average: build/average.pdf build/average.tex

build/average.json build/average.tex: data/lifetimes.csv | build
	$(HEPSTAT) combine $< --correlation alignment=1 --correlation momentum=1 --correlation background=0.3 -o $@
build/average.pdf: LOOK = --xlabel Lifetime --unit ps

# ---- A reinterpretation: a search's background in three regions, against a grid of signals.

reinterpretation: build/exclusion.pdf

build/exclusion.json: data/regions.csv data/grid-signals.csv | build
	$(HEPSTAT) limit $< --signals data/grid-signals.csv --norm-syst efficiency:signal=10% -o $@
build/exclusion.pdf: LOOK = --xlabel 'Parent mass' --ylabel 'Daughter mass' --unit GeV --yunit GeV \
    --forbidden 'daughter > parent'

# ---- An oscillation: neutrinos that appear after 0.8 km, in five bins of energy. A Feldman-Cousins region.

oscillation: build/oscillation.pdf

build/oscillation-model.json: data/oscillation.csv | build
	$(HEPSTAT) model $< --parameter s=0.01 --parameter dm2=30 --yield 'signal=s*sin(1.27*dm2*0.8/x)^2' \
	    --poi s --poi dm2 -o $@
build/oscillation.json: build/oscillation-model.json
	$(HEPSTAT) belt $< --grid s=1e-3:0.1:41:log --grid dm2=10:1000:81:log -o $@
build/oscillation.pdf: LOOK = --xlabel '$$\sin^2 2\theta$$' --ylabel '$$\Delta m^2$$' --yunit 'eV$$^2$$'

# ---- An unfolding: cross-sections in six true bins, and the bias that regularisation would bring.

unfolding: build/spectrum.pdf build/spectrum-systematics.tex build/spectrum-hepdata.zip build/spectrum-bias.md

build/spectrum.json: data/spectrum.root | build
	$(HEPSTAT) fit $< --response response --true-spectrum truth --luminosity 140/fb --norm-syst lumi=1% \
	    --norm-syst normalisation:background=10% -o $@
build/spectrum-systematics.tex build/spectrum-hepdata.zip: build/spectrum.json
	$(HEPSTAT) syst-table $< -o $@
build/spectrum-bias.md: build/spectrum.json
	$(HEPSTAT) toys $< --regularise 0.1 --inject 'mu[3]=1.2' -o $@

include gallery.mk
