# Every kind of figure that the analyses do not draw, as build/gallery/KIND.pdf. `make FORMAT=png` gives PNGs.

FORMAT ?= pdf
GALLERY := prefit summary prefit-summary variations pulls correlation ellipses correlation-scan limits p0-map \
    best-fit bump tail coverage toys linearity roc slices agreement spurious intervals errors efficiency
figures = $(foreach kind,$(1),build/gallery/$(kind).$(FORMAT))

gallery: $(call figures,$(GALLERY))

$(call figures,$(GALLERY)): build/gallery/%.$(FORMAT):
	@mkdir -p $(@D)
	$(HEPSTAT) plot $^ --kind $* $(LOOK) -o $@ > /dev/null

# ---- From the analyses' own results.

$(call figures,prefit pulls correlation): build/measurement-fit.json
$(call figures,summary prefit-summary): build/blinded-fit.json
$(call figures,limits): build/search-m400.json build/search-m600.json build/search-m800.json
$(call figures,tail): build/bump-p0.json
$(call figures,toys): build/rare-limit.json
$(call figures,coverage): build/gallery-belt.json
build/gallery-belt.json: | build
	$(HEPSTAT) belt -n 7 -b 3 -o $@

$(call figures,variations): build/blinded-fit.json
$(call figures,variations): LOOK = --only generator --top 2

# ---- Two ratios, each measured by several experiments.

$(call figures,ellipses correlation-scan): build/gallery-ratios.json
$(call figures,ellipses): LOOK = --mark 'Theory=0.298+-0.004,0.254+-0.005' --name 'RD=$$R(D)$$' --name 'RDstar=$$R(D^*)$$'
build/gallery-ratios.json: data/ratios.csv | build
	$(HEPSTAT) combine $< --correlation form_factors=1 --scan-correlation form_factors -o $@

# ---- Scans of a peak's mass, and of a plane.

PEAK := data/mgg.csv --signal-shape 'gauss(sigma=2+-0.3)' --background-shape exp

$(call figures,best-fit errors): build/gallery-masses.json
build/gallery-masses.json: data/mgg.csv | build
	$(HEPSTAT) fit $(PEAK) --scan signal_mean=110:150:21 | $(HEPSTAT) syst-table -o $@
$(call figures,spurious): build/gallery-spurious.json
build/gallery-spurious.json: data/mgg.csv data/mgg-simulated.csv | build
	$(HEPSTAT) spurious $(PEAK) --template data/mgg-simulated.csv --scan signal_mean=120:130:5 -o $@
$(call figures,bump): build/gallery-bump.json
build/gallery-bump.json: data/mgg.csv | build
	$(HEPSTAT) lee $< --background-shape exp --method bumphunter --toys 1000 -o $@
$(call figures,intervals): build/gallery-intervals.json
build/gallery-intervals.json: | build
	$(HEPSTAT) belt -n 7 -b 3 --float background --scan background_norm=0.5:2:4 -o $@
$(call figures,p0-map): build/gallery-plane.json
build/gallery-plane.json: build/exclusion.json
	$(HEPSTAT) significance $< -o $@

# ---- Studies and checks.

$(call figures,linearity): build/gallery-linearity.json
build/gallery-linearity.json: | build
	$(HEPSTAT) toys -s 20 -b 100+-10 --toys 500 --inject mu=0:2:5 -o $@
$(call figures,roc): build/gallery-roc.json
build/gallery-roc.json: | build
	$(HEPSTAT) compare <($(HEPSTAT) model -n 11 -b 10 -s 5 --fix mu=0) <($(HEPSTAT) model -n 11 -b 10 -s 5 --fix mu=1) -o $@
$(call figures,agreement): build/search-m600.json
$(call figures,slices): build/gallery-slices.json
build/gallery-slices.json: $(NTUPLES) | build
	$(HEPSTAT) check -n data/analysis/data.root -b data/analysis/top.root:nominal --cut 'nb == 2' \
	    --observable mass --bins 200:1000:8 --weight weight --slices met=0,70,140 --poi none -o $@
$(call figures,efficiency): build/gallery-efficiency.json
build/gallery-efficiency.json: data/turn-on.csv | build
	$(HEPSTAT) efficiency $< -o $@
