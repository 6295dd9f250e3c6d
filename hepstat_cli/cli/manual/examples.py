"""The examples that end each command's help: a sentence, and then its indented command lines."""

EXAMPLES = {
    "fit": """\
Fit a signal over an uncertain background, with its profile interval:
  hepstat fit -n 25 -s 10 -b 12+-3 --minos mu

Fit templates, one row per bin:
  printf 'data,signal,background\\n61,8,50\\n70,15,52\\n' | hepstat fit

Propagate the error to a cross-section:
  hepstat fit -n 25 -s 10 -b 12+-3 --derive 'sigma=2.4*mu'
""",
    "profile": """\
The 1σ and 2σ intervals of a signal strength:
  hepstat profile -n 25 -s 10 -b 12+-3

A scan of your own, with a 90% interval:
  hepstat profile -n 25 -s 10 -b 12+-3 --grid 0:4:81 --cl 0.9

Contours of the signal strength and a systematic:
  hepstat profile -n 25 -s 10 -b 12 --norm-syst theory:background=20% \\
    --poi mu --poi theory
""",
    "limit": """\
Seven events seen, four expected: the limit in signal events:
  hepstat limit -n 7 -b 4+-1.2

The expected limit on a signal strength, before looking at the data:
  hepstat limit -s 12 -b 50+-10%

Is the nominal signal excluded, by toys:
  hepstat limit -n 51 -s 20 -b 50+-3 --at 1 --method toys

A Bayesian limit, and how much it depends on the prior:
  hepstat limit -n 3 -b 1.5 --method bayes --prior flat --prior jeffreys
""",
    "significance": """\
An excess over a background measured in a sideband ten times as large:
  hepstat significance -n 17 --off 40 --tau 10

The significance to expect:
  hepstat significance -s 50 -b 100+-7

Conversions:
  hepstat significance --p-value 2.87e-7
  hepstat significance --chi2 73 --dof 40
  hepstat significance --delta-chi2 11.8 --dof 2
""",
    "belt": """\
The Feldman-Cousins interval for 7 events over a known background of 3:
  hepstat belt -n 7 -b 3

The same where a sideband measures the background:
  hepstat belt -n 9 --off 12 --tau 4

The Clopper-Pearson interval of an efficiency:
  hepstat belt -n 48 --trials 50 --ordering central --cl 0.683

A region of two parameters, each on a logarithmic grid:
  hepstat model oscillation.csv -s signal -b background --parameter s=0.01 --parameter dm2=30 \\
      --yield 'signal=s*sin(1.27*dm2*0.8/x)^2' |
      hepstat belt --poi s --poi dm2 --grid 1e-3:0.1:31:log --grid 10:1000:41:log

A squared mass that came out negative:
  hepstat belt --gaussian -0.4 --sigma 0.3
""",
    "efficiency": """\
A trigger's turn-on, as a table and as a picture:
  printf 'low,high,passed,total\\n0,10,2,40\\n10,20,31,35\\n' > trigger.csv
  hepstat efficiency trigger.csv --format table
  hepstat efficiency trigger.csv | hepstat plot -o trigger.pdf

A Bayesian interval of one efficiency:
  hepstat efficiency -n 48 --trials 50 --method jeffreys --cl 0.9
""",
    "combine": """\
Average three measurements:
  hepstat combine 10+-3.4 9+-1.2 14+-2.4

Two with correlated errors:
  hepstat combine '1.519(4)' '1.527(6)' --correlation 0.5

Average a table whose luminosity error is common to all rows:
  printf 'name,value,stat,lumi\\na,10,1,2%%\\nb,11,1.5,2%%\\n' > xsec.csv
  hepstat combine xsec.csv --correlation lumi=1

Set a limit from two searches that share their luminosity:
  hepstat model -n 24 -s 6 -b 20+-3 --norm-syst lumi=3% -o a.json
  hepstat model -n 41 -s 9 -b 45+-5 --norm-syst lumi=3% -o b.json
  hepstat combine a.json b.json | hepstat limit
""",
    "propagate": """\
A ratio:
  hepstat propagate a=3+-0.3 b=2+-0.1 --derive 'r=a/b'

The same if their errors are correlated:
  hepstat propagate a=3+-0.3 b=2+-0.1 --derive 'r=a/b' --correlation a,b=0.6

A cross-section from a fitted yield:
  hepstat fit -n 250 -b 120+-8 -o yield.json
  hepstat propagate N=yield.json eff=0.42+0.02-0.03 lumi=140+-0.8% \\
      --derive 'sigma=N/(eff*lumi)'
""",
    "syst-table": """\
Split the error of a fit by source, as a table for a paper:
  hepstat syst-table -n 24 -s 6 -b 20+-3 --norm-syst lumi=3% --format latex

Rank the nuisance parameters on expected data:
  hepstat syst-table -s 6+-10% -b 20+-3 --asimov 1 --method impacts

Total a typed table:
  printf 'Source,A\\nTracking,1.4\\nFit,+0.8 -0.5\\nPID,<0.1\\n' \\
    | hepstat syst-table --format table
""",
    "lee": """\
The global significance of a mass scan:
  hepstat significance mgg.csv --signal-shape 'gauss(sigma=2)' \\
      --background-shape exp --scan signal_mean=110:150:81 | hepstat lee

The largest excess in any window, with no model of the signal:
  hepstat lee mgg.csv --background-shape exp --method bumphunter

From a count of upcrossings, or of independent regions:
  hepstat lee --local-z 5 --upcrossings 9 --level 0
  hepstat lee --local-z 3 --regions 40
""",
    "model": """\
Keep a counting experiment for later commands:
  hepstat model -n 7 -b 4+-1.2 -o counting.json

Project a search to ten times the luminosity:
  hepstat model -b 4+-1.2 --scale-lumi 10 --scale-stat | hepstat limit

Take the background from three control regions:
  hepstat model --abcd 500,50,100,16 -s 3 --closure 10% | hepstat fit

Write a workspace for pyhf:
  hepstat model -n 7 -b 4+-1.2 --to pyhf -o workspace.json
""",
    "check": """\
Look a model over:
  printf 'data,signal,background,background_staterr\\n' > bins.csv
  printf '52,3,50,2\\n4,5,2,1.5\\n' >> bins.csv
  hepstat check bins.csv --format table

Set a limit only if the check finds no error:
  hepstat check -n 30 -b 25+-3 -o checked.json && hepstat limit checked.json
""",
    "toys": """\
Bias, pulls and coverage of a fit:
  hepstat toys -s 20 -b 100+-10 --inject mu=1 --toys 5000

Whether the fit follows the signal that is put in:
  hepstat toys -s 20 -b 100+-10 --inject mu=0:2:5

The bias from a background that is larger than the model says:
  hepstat model -s 20 -b 115 -o truth.json
  hepstat toys -s 20 -b 100+-10 --truth truth.json

Where an asymptotic limit covers worst:
  hepstat toys -b 0.5 --coverage 'limit --method asymptotic'
""",
    "compare": """\
Two simple hypotheses, the first 19 times as likely beforehand:
  hepstat model -n 11 -b 10 -s 5.5 --fix mu=0 -o background.json
  hepstat model -n 11 -b 10 -s 5.5 --fix mu=1 -o signal.json
  hepstat compare background.json signal.json --prior-odds 19

Whether a background function needs one more term:
  hepstat model mgg.csv --background-shape 'bernstein(3)' -o three.json
  hepstat model mgg.csv --background-shape 'bernstein(4)' -o four.json
  hepstat compare three.json four.json
""",
    "spurious": """\
Test a background function on simulation, over the masses of a search:
  hepstat spurious mgg.csv --template mgg-simulated.csv \\
      --signal-shape 'gauss(sigma=2)' --background-shape exp \\
      --scan signal_mean=110:150:41

Carry the bias at one mass into a limit:
  hepstat spurious mgg.csv --template mgg-simulated.csv \\
      --signal-shape 'gauss(mean=125, sigma=2)' --background-shape exp \\
      | hepstat limit
""",
    "sweights": """\
Weight B decays by their mass, and fit the lifetime of the signal alone:
  hepstat sweights b-decays.csv --observable mass --window 5.0:5.6 \\
      --signal-shape gauss --background-shape exp -o weighted.csv
  hepstat fit weighted.csv --observable time --window 0:15 \\
      --weight signal_weight --signal-shape decay --poi signal_tau
""",
    "plot": """\
The CLs curve of a counting experiment:
  hepstat limit -n 70 -b 60+-5 | hepstat plot -o cls.pdf > limit.json

Data against the fitted model, and then the pulls of the same fit:
  printf 'data,sig,bkg,bkg_err\\n53,2,50,5\\n41,9,30,4\\n' > yields.csv
  hepstat fit yields.csv | hepstat plot -o postfit.pdf > fit.json
  hepstat plot fit.json --kind pulls --style atlas --lumi 140 -o pulls.png

Three limits as a band over the mass in their file names:
  hepstat limit -n 70 -s 40 -b 60+-5 -o m200.json
  hepstat limit -n 31 -s 20 -b 35+-3 -o m300.json
  hepstat limit -n 12 -s 6 -b 10+-1 -o m400.json
  hepstat plot m200.json m300.json m400.json --scan mass --unit GeV \\
      -o band.pdf

A likelihood scan, drawn as text:
  hepstat profile -n 70 -b 60+-5 | hepstat plot --format text
""",
}
